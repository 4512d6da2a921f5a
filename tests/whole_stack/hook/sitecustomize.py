"""On PYTHONPATH, this makes a process's statements fail, or takes one mend out of the product, if a variable asks."""

import os

from tests.whole_stack import removed_mends, sql_faults

if database := os.environ.get(sql_faults.VARIABLE):
    sql_faults.install(database)
if fault := os.environ.get(removed_mends.VARIABLE):
    removed_mends.bring_back(fault)
