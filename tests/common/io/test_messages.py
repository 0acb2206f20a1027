from common.io import messages


def test_a_log_gets_a_line_of_progress_every_ten_seconds_and_at_the_end(monkeypatch, capsys):
    with messages.progress("Work", 7, logged=True) as advance:
        for second in range(0, 21, 3):
            monkeypatch.setattr(messages, "monotonic", lambda second=second: second)
            advance(1)
    assert capsys.readouterr().out.splitlines() == [f"Work: {done} of 7 done." for done in (1, 5, 7)]
