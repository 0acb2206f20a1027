"""Speech corpora, from files to lists of clips."""
