"""A fitted model as a frozen record, and plain functions that make one and use it.

The estimators, the sweep, the plots and the command line are all built on these.
"""
