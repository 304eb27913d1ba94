"""The problem catalogue: the code, severity, message and hint of everything that is reported.

Each module has the templates of one area, so that a command imports only those that it needs.
`tools/generate_problem_list.py` writes `docs/problems.md` from them.
"""
