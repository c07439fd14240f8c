"""What the command line refuses before it touches anything."""

import importlib
import re

import pytest

from lpreserver.cli.root import run
from lpreserver.config import read


@pytest.fixture(autouse=True)
def no_settings(tmp_path, monkeypatch):
    monkeypatch.setattr(read, "FILE", tmp_path / "config.toml")
    # With no programs to find, no mistake here can reach this machine's own pools.
    monkeypatch.setattr("subprocess.Popen", None)


@pytest.mark.parametrize(
    ("command", "status", "cause"),
    [
        ("cronsnap tank start daily@24 10", 5, "not a frequency"),
        ("cronsnap start tank hourly", 5, "needs the number"),
        ("cronsnap tank start hourly -1", 5, "not a number of snapshots"),
        ("cronsnap tank;ls start hourly 1", 1, "not a dataset name"),
        ("replicate add host user 22 tank pool 24", 5, "not a replication time"),
        ("replicate add host user 99999 tank pool sync", 1, "not a port"),
        ("replicate add host user tank pool sync", 1, "Expected 6"),
        ("replicate add iscsi a b c", 1, "iSCSI"),
        ("replicate run tank", 1, "has no target"),
        ("rmsnap tank a%b", 1, "not a snapshot name"),
        ("set duwarn 100", 1, "0 to 99"),
        ("nonsense", 1, "No such command"),
    ],
)
def test_bad_input(capsys, command, status, cause):
    assert run(command.split()) == status
    output, errors = capsys.readouterr()
    assert (output, errors[:7]) == ("", "ERROR: ")
    assert cause in errors


def test_help_for_a_subcommand(capsys):
    assert run(["help", "replicate", "add"]) == 0
    assert "HOST USER PORT DATASET REMOTEDS" in capsys.readouterr().out


PROGRAMS = ["lpreserver.cli.root", "beadm.cli.root", "zfs_throttle.cli.root", "pc_sysinstall.cli"]


@pytest.mark.parametrize("program", PROGRAMS)
def test_every_listed_command_has_a_whole_summary_and_its_own_help(capsys, program):
    root = importlib.import_module(program)
    assert root.run(["--help"]) == 0
    lines = capsys.readouterr().out.partition("Commands:\n")[2].splitlines()
    assert len(lines) > 5
    for line in lines:
        assert re.fullmatch(r"  (\S+)  +[A-Z].*[^.]\.", line)
        assert root.run([line.split()[0], "--help"]) == 0
        assert f" {line.split()[0]} [OPTIONS]" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("st", ["status"]), ("replicate ru", ["run"]), ("status --j", ["--json"])],
)
def test_completion(capsys, monkeypatch, typed, offered):
    monkeypatch.setenv("_LPRESERVER_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", f"lpreserver {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    with pytest.raises(SystemExit):
        run([])
    assert capsys.readouterr().out.split() == [f"plain,{word}" for word in offered]


def test_default_settings(capsys):
    assert run(["get"]) == 0
    assert [line.strip() for line in capsys.readouterr().out.splitlines()[2:]] == [
        "Recursive mode: ON",
        "Prune remote mode: OFF",
        "E-mail notifications: WARN",
        "E-mail addresses:",
        "Disk space warn at: 70%",
        "Disk space prune snapshots at: OFF",
    ]
