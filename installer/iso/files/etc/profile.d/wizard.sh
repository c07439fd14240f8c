# The other consoles have a shell at once.
case $(tty) in
    /dev/tty1 | /dev/ttyS0)
        pc-sysinstall wizard
        echo 'This is a shell. To be asked again: pc-sysinstall wizard'
        ;;
esac
