"""The user blocks."""

from collections.abc import Sequence

from pc_sysinstall.config.lines import Line, Remarks
from pc_sysinstall.config.model import User
from pc_sysinstall.config.values import Scope, matching

ACCOUNT = matching(r"[A-Za-z_][\w.-]{0,31}", "a name of letters, digits and - _ .")
_PATH = matching(r"(/(?!\.\.(/|$))[\w.+-]+)+/?", "an absolute path")
# Those of Debian's base-passwd, and of the packages that every installation gets.
_SYSTEM_ACCOUNTS = {
    *("root", "daemon", "bin", "sys", "sync", "games", "man", "lp", "mail", "news", "uucp"),
    *("proxy", "www-data", "backup", "list", "irc", "_apt", "nobody", "messagebus", "sshd"),
}


def parse_users(lines: Sequence[Line], remarks: Remarks) -> tuple[User, ...]:
    users: dict[str, User] = {}
    block: list[Line] = []
    for line in lines:
        if line.key == "userName" and any(earlier.key == "userName" for earlier in block):
            remarks.error(line.number, "commitUser must end the previous user first")
            block = []
        if line.key != "commitUser":
            block.append(line)
            continue
        scope, block = Scope(block, remarks), []
        if not scope.number("userName"):
            remarks.error(line.number, "this user has no userName")
        user = _user(scope)
        if user.name in _SYSTEM_ACCOUNTS or user.name in users:
            remarks.error(user.line, f"the account {user.name} exists already")
        elif user.name:
            users[user.name] = user
    if any(line.value for line in block):
        remarks.error(block[0].number, "this user's block must end with commitUser")
    return tuple(users.values())


def _user(scope: Scope) -> User:
    def on_debian(group: str) -> str:
        return "sudo" if group == "wheel" else ACCOUNT(group)

    return User(
        line=scope.number("userName"),
        name=scope.get("userName", ACCOUNT, ""),
        comment=scope.get("userComment", matching("[^:]*", "free of colons"), ""),
        password=scope.password("userPass", "userEncPass"),
        shell=scope.get("userShell", _PATH, "/bin/bash"),
        home=scope.get("userHome", _PATH, ""),
        group=scope.get("defaultGroup", on_debian, ""),
        groups=scope.words("userGroups", on_debian),
    )
