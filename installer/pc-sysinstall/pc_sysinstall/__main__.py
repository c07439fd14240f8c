from zfscore.startup import launch


def main() -> None:
    launch("pc_sysinstall.cli")


if __name__ == "__main__":
    main()
