import logging

from dsh_memsync.daemon.log import logging_to


def test_the_log_never_takes_more_than_three_megabytes(tmp_path):
    with logging_to(tmp_path / "daemon.log", echo=False):
        for number in range(5000):
            logging.getLogger("dsh_memsync.test").info("%d %s", number, "x" * 1000)
    assert 2e6 < sum(file.stat().st_size for file in tmp_path.glob("daemon.log*")) <= 3e6
    assert " 4999 " in (tmp_path / "daemon.log").read_text()


def test_a_small_transfer_logs_no_progress_however_slow_the_remote_is_to_answer(fleet, server):
    laptop = fleet.device("laptop", remote=server.url)
    laptop.write("notes/a.md", "a\n")
    laptop.configure(gitBin=laptop.git_that_first_runs("push", "sleep 1.2"))
    laptop.start()
    assert "Pushed." in laptop.log
    assert "objects" not in laptop.log


def test_a_long_transfer_logs_its_progress(pair):
    laptop, _ = pair
    laptop.write("notes/a.md", "a\n")
    shown = f"grep -q Writing {laptop.dir}/.memsync/daemon.log"
    slowly = f'for n in $(seq 99); do {shown} && break; echo "Writing objects: $n%"; sleep 0.2; done'
    laptop.configure(gitBin=laptop.git_that_first_runs("push", slowly))
    laptop.start()
    assert "Writing objects" in laptop.log
