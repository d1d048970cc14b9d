"""The benchmarks' account of the time inside the backend, on a made-up clock."""

import os

from fuzz.backends import cpu_account
from fuzz.backends.cpu_account import ACCOUNT_FILE, backend_seconds, in_backend, start_counting


def test_only_the_backend_of_a_warm_worker_is_counted(tmp_path, monkeypatch):
    spent, account = [], tmp_path / "account"
    monkeypatch.setenv(ACCOUNT_FILE, str(account))
    monkeypatch.setattr(cpu_account, "_account", cpu_account._Account())
    monkeypatch.setattr(cpu_account, "_cpu_seconds", lambda: sum(spent))
    with in_backend():
        spent.append(1000)  # the warm-up
    assert backend_seconds(account) == 0

    start_counting()
    spent.append(100)
    with in_backend():
        spent.append(1)
        with in_backend(False):
            spent.append(10)
        with in_backend():
            spent.append(2)
        spent.append(4)
    spent.append(100)
    os.close(cpu_account._account.descriptor)
    assert backend_seconds(account) == 7
