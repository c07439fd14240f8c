from zfscore.startup import launch


def main() -> None:
    launch("beadm.cli.root")


if __name__ == "__main__":
    main()
