"""Renders results as tables, CSV, Markdown, figures and HTML."""

from datasets_toolkit.report.results import curve_figure, figures, tables, to_csv, to_markdown

__all__ = ["curve_figure", "figures", "tables", "to_csv", "to_markdown"]
