"""BIOS boot code for a disk that has left the pool. Many a BIOS tries only its first hard disk."""

_INSTRUCTIONS = (
    "fa 31c0 8ed8 8ec0 8ed0 bc007c fb",  # Zero the segments, and put the stack below 0x7c00.
    "fc be007c bf0006 b90001 f3a5 ea1e060000",  # Move to 0x600, and carry on there.
    "b280",  # For each hard disk:
    "52 b80102 bb007c b90100 b600 cd13 5a 720d",  # read its first sector to 0x7c00,
    "813e007ceb63 7505 ea007c0000",  # and run that if it starts with GRUB's jump.
    "fec2 80fa90 72db",  # Try 16 of them.
    "cd18 ebfe",  # Then let the BIOS try its next device.
)
BOOT_CODE = bytes.fromhex(" ".join(_INSTRUCTIONS)).ljust(440, b"\0")
