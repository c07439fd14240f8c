from zfscore.startup import launch


def main() -> None:
    launch("zfs_throttle.cli.root")


if __name__ == "__main__":
    main()
