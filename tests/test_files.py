import os
import subprocess
import sys
from pathlib import Path

import pandas as pd

from dglab._utils.files import write_atomically, write_csv


def test_a_table_keeps_text_as_text_and_numbers_as_numbers():
    table = pd.DataFrame({"name": ["=1+1", " @a", "é"], "n": pd.array([-1, None, 3], dtype="Int64")})
    write_csv(Path("table.csv"), table)
    assert Path("table.csv").read_bytes().decode().splitlines() == ["\ufeffname,n", "'=1+1,-1", "' @a,", "é,3"]


WRITER = """
import sys
from pathlib import Path
from dglab._utils.files import write_atomically

def pieces():
    print("writing", flush=True)
    yield sys.stdin.read().encode()

write_atomically(Path(sys.argv[1]), pieces())
"""


def start_writing(name):
    writer = subprocess.Popen([sys.executable, "-c", WRITER, name], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert writer.stdout.readline().strip() == b"writing"
    return writer


def test_the_next_write_removes_a_killed_writers_file_and_spares_a_live_writers():
    with start_writing("killed.csv") as killed, start_writing("live.csv") as live:
        killed.kill()
        killed.wait()
        assert len(list(Path().glob("*.partial"))) == 2
        write_atomically(Path("next.csv"), b"")
        assert len(list(Path().glob("*.partial"))) == 1
        live.communicate(b"whole")
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {"live.csv": b"whole", "next.csv": b""}


def test_another_machines_file_goes_only_when_it_is_old_and_a_users_file_never():
    recent, old = (f"{digit * 32}-00000000-999999999.partial" for digit in "ab")
    released, users = f"{'c' * 32}.partial", "download.partial"
    for name in (recent, old, released, users):
        Path(name).touch()
        if name != recent:
            os.utime(name, (0, 0))
    write_atomically(Path("next.csv"), b"")
    assert {path.name for path in Path().glob("*.partial")} == {recent, users}
