import subprocess
import sys

PROGRAM = """
import threading
from vclcli.support.threads import map_in_threads

def square_late():
    threading.main_thread().join()
    print(*map_in_threads(lambda number: number**2, range(4), 2))

print(*map_in_threads(lambda _: threading.current_thread() is threading.main_thread(), range(2), 2))
threading.Thread(target=square_late).start()
"""


def test_threads_do_the_work_and_it_goes_on_after_the_main_thread():
    result = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True)
    assert (result.stdout, result.stderr) == ("False False\n0 1 4 9\n", "")
