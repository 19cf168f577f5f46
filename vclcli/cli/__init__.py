"""The command line: one thin file for each verb. Nothing heavy is imported until a verb runs."""
