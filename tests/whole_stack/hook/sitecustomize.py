"""On PYTHONPATH, this sets up each process of a test of the whole stack."""

import os

from tests.whole_stack import sql_faults

if database := os.environ.get(sql_faults.VARIABLE):
    sql_faults.install(database)
