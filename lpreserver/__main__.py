import sys

from zfscore.startup import launch


def main() -> None:
    # Every replication waits for the agent to start, so it does without click.
    if sys.argv[1:] == ["agent"]:
        from lpreserver.replication.targets import agent_server

        sys.exit(agent_server.main())

    launch("lpreserver.cli.root")


if __name__ == "__main__":
    main()
