"""The command `bench`: every engine over a range of sizes and update rates, on this machine."""

import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from jax.experimental.compilation_cache import compilation_cache

from common.cli.console import show_table
from common.errors import UserError
from common.io.messages import progress, say
from common.io.tables import write_table
from common.numerics.compiling import compiled
from common.numerics.cores import core_count
from common.report.page import write_report
from common.runs.claim import new_folder
from skipemo.commands.config import BenchConfig
from skipemo.commands.timing import Case, seconds_of
from skipemo.nn.engines import ENGINES
from skipemo.nn.engines.fused.support import obstacle
from skipemo.report import plots
lazy from common.report.page import Page

_MEASURES = {
    "train_ms": ("Train step", "Milliseconds"),
    "forward_ms": ("Forward pass", "Milliseconds"),
    "compile_s": ("Compiling the train step", "Seconds"),
    "peak_mb": ("Peak memory of the train step", "Megabytes"),
}


class _Programs(NamedTuple):
    forward: Any
    train: Any
    forward_compile_s: float
    compile_s: float


def run_bench(config: BenchConfig) -> pd.DataFrame:
    """Writes `bench.csv`, the plots and a report, and returns the table."""
    folder = new_folder(config.workdir, "bench")
    if (folder / "report.html").exists() and not (folder / "bench.csv").exists():
        raise UserError(f"{folder} has a report that is not from bench. Choose a new --workdir.")
    base = Case(*(getattr(config, name)[0] for name in Case._fields))
    cases = [("base", base)]
    cases += [(name, base._replace(**{name: value})) for name in Case._fields for value in getattr(config, name)[1:]]
    names = [name for name in ENGINES if name != "fused" or not obstacle()]
    engines = [(name, unroll) for name in names for unroll in (config.unroll if name == "scan" else (1,))]
    programs: dict[tuple, _Programs] = {}
    rows = []
    with _compiling_afresh(), progress("Timing", len(cases)) as advance:
        for varied, case in cases:
            rows += [{"varied": varied, **row} for row in _time_case(config, case, engines, programs)]
            advance(1)
    results = pd.DataFrame(rows)
    results = results.reindex(columns=dict.fromkeys([*results.columns.drop("note"), *_MEASURES, "note"]))
    write_table(folder / "bench.csv", results)

    machine = f"{jax.devices()[0].device_kind}, {core_count()} {platform.machine()} cores, jax {jax.__version__}"
    title = f"{config.cell} on synthetic data ({machine})"
    shown = results[[*Case._fields, "engine", "forward_ms", "train_ms", "compile_s", "peak_mb", "note"]]
    varied_names = [name for name in Case._fields if len(getattr(config, name)) > 1] or ["frames"]
    figures = {name: plots.engine_times(results, varied_names, m, unit) for m, (name, unit) in _MEASURES.items()}
    notes = ["Times are medians in float32, and bars span the quartiles. A train step includes the loss and Adam."]
    write_report(folder, Page(title, notes, {"Measurements": shown}, figures))
    medians = results.pivot_table("train_ms", list(Case._fields), "engine", sort=False).reset_index()
    show_table(f"Train step in ms: {title}", medians)
    say(f"Wrote bench.csv and report.html in {folder}")
    return results


def _time_case(
    config: BenchConfig, case: Case, engines: list[tuple[str, int]], programs: dict[tuple, _Programs]
) -> Iterator[dict[str, Any]]:
    cell = config.cell.removeprefix("skip_")
    member, batch = case.member(cell), case.data()
    for engine, unroll in engines:
        row = {**case._asdict(), "engine": f"scan x{unroll}" if unroll > 1 else engine}
        if engine == "unrolled" and case.frames > config.longest_unrolled:
            yield row | {"note": "skipped: would compile for too long; see --longest_unrolled"}
            continue
        if engine == "fused" and (reason := obstacle(case.hidden)):
            yield row | {"note": f"skipped: {reason}"}
            continue
        key = case._replace(update_rate=0), engine, unroll  # the rate lies in the weights
        if key not in programs:
            trainer = case.trainer(cell, engine, unroll)
            forward, forward_seconds = _compile(trainer.apply, member.params, batch)
            train, train_seconds = _compile(trainer.step, member, batch)
            programs[key] = _Programs(forward, train, forward_seconds, train_seconds)
        program = programs[key]
        row["measured_update_rate"] = float(np.mean(jax.device_get(program.forward(member.params, batch)[1])))
        row |= _spread("forward_ms", program.forward, (member.params, batch), config.seconds)
        row |= _spread("train_ms", program.train, (member, batch), config.seconds)
        memory = program.train.memory_analysis()
        peak = memory.temp_size_in_bytes + memory.argument_size_in_bytes + memory.output_size_in_bytes
        compile_times = {"forward_compile_s": program.forward_compile_s, "compile_s": program.compile_s}
        yield row | compile_times | {"peak_mb": peak / 1e6, "note": ""}


def _compile(function: Any, *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return compiled(function).lower(*arguments).compile(), time.perf_counter() - start


def _spread(name: str, program: Any, arguments: tuple, seconds: float) -> dict[str, float]:
    times = seconds_of(lambda: program(*arguments), seconds)
    q1, median, q3 = 1e3 * np.quantile(times, [0.25, 0.5, 0.75])
    return {name: median, f"{name}_q1": q1, f"{name}_q3": q3, f"{name}_repeats": len(times)}


@contextmanager
def _compiling_afresh() -> Iterator[None]:
    """A program read from the persistent cache would show no compile time."""
    before = jax.config.values["jax_enable_compilation_cache"]
    jax.config.update("jax_enable_compilation_cache", False)
    compilation_cache.reset_cache()
    try:
        yield
    finally:
        jax.config.update("jax_enable_compilation_cache", before)
        compilation_cache.reset_cache()
