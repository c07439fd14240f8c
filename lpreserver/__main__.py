import sys


def main() -> None:
    # Every replication waits for the agent to start, so it does without click.
    if sys.argv[1:] == ["agent"]:
        from lpreserver.replication.targets import agent_server

        sys.exit(agent_server.main())

    from lpreserver.cli.root import run

    sys.exit(run(sys.argv[1:]))


if __name__ == "__main__":
    main()
