from setuptools import find_packages, setup

INSTALLER = "installer/pc-sysinstall"

setup(
    packages=[
        *find_packages(include=["zfscore*", "beadm*", "lpreserver*"]),
        *find_packages(INSTALLER),
        "beadm_theme",
    ],
    package_dir={"pc_sysinstall": f"{INSTALLER}/pc_sysinstall", "beadm_theme": "grub-theme"},
    package_data={"beadm.hooks": ["files/*"], "beadm_theme": ["*.txt", "*.png"]},
)
