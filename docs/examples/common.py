"""The command line and the output that the example scripts share."""

import argparse

from matplotlib import pyplot


def read_arguments(description, *, csv=None, quick=None):
    parser = argparse.ArgumentParser(description=description)
    if csv:
        parser.add_argument("csv", nargs="?", help=f"{csv} (default: simulated data)")
    if quick:
        parser.add_argument("--quick", action="store_true", help=quick)
    parser.add_argument("--figure", metavar="PNG", help="save the figure instead of showing it")
    arguments = parser.parse_args()
    if csv and arguments.csv is None:
        print("No file given: using simulated data.\n")
    return arguments


def show(title, table, digits=3):
    """Print a table, with p-values to two significant digits."""
    formats = {"pvalue": "{:.2g}".format}
    text = table.to_string(float_format=f"{{:.{digits}f}}".format, formatters=formats)
    print(title, *(line.rstrip() for line in text.splitlines()), "", sep="\n")


def finish(figure, arguments):
    if arguments.figure:
        figure.savefig(arguments.figure, dpi=90)
    else:
        pyplot.show()
