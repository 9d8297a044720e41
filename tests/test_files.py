from pathlib import Path

import pandas as pd

from dglab._utils.files import write_csv


def test_a_table_keeps_text_as_text_and_numbers_as_numbers():
    table = pd.DataFrame({"name": ["=1+1", " @a", "é"], "n": pd.array([-1, None, 3], dtype="Int64")})
    write_csv(Path("table.csv"), table)
    assert Path("table.csv").read_bytes().decode().splitlines() == ["\ufeffname,n", "'=1+1,-1", "' @a,", "é,3"]
