from setuptools import find_packages, setup

INSTALLER = "installer/pc-sysinstall"

setup(
    packages=[
        *find_packages(include=["zfscore*", "beadm*", "lpreserver*"]),
        *find_packages(INSTALLER),
        *find_packages("zfs-throttle", include=["zfs_throttle*"]),
        "beadm_theme",
        "zfs_throttle_patches",
    ],
    package_dir={
        "pc_sysinstall": f"{INSTALLER}/pc_sysinstall",
        "beadm_theme": "grub-theme",
        "zfs_throttle": "zfs-throttle/zfs_throttle",
        "zfs_throttle_patches": "zfs-throttle/patches",
    },
    package_data={
        "beadm.hooks": ["files/*"],
        "beadm_theme": ["*.txt", "*.png"],
        "lpreserver.health": ["*.yml"],
        "zfs_throttle": ["dkms-hook"],
        "zfs_throttle_patches": ["*.patch"],
    },
)
