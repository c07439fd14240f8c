# As many of the installer's keys as one system can show.
printf '#!/bin/bash\necho "script in $(cat /etc/hostname)" >> /etc/order\n' > /run/script
install_system <<KEYS
hostname=vault.example.org
disk0=${DISK}1
partition=all
commitDiskPart
disk0-part=ZFS.eli 0 /(compression=zstd),/opt(atime=off|readonly=on),/usr/src (raidz: ${DISK}2,${DISK}3 log ${DISK}4 cache ${DISK}5 spare ${DISK}6)
encpass=open sesame 1
disk0-part=SWAP 128 none
commitDiskLabel
disk1=${DISK}7
partition=all
commitDiskPart
disk1-part=ZFS 0 /srv,/data(quota=1G)
commitDiskLabel
netSaveDev=eth0
netSaveIP=10.0.2.15
netSaveMask=255.255.255.0
netSaveDefaultRouter=10.0.2.2
netSaveNameServer=10.0.2.3
timeZone=europe/berlin
localizeLang=de
localizeKeyLayout=de
userName=operator1
userComment=First Operator
userPass=it's a "secret": \$HOME
userShell=/usr/bin/tcsh
userGroups=wheel,nosuchgroup
commitUser
runPreExtractCommand=mkdir -p \$FSMNT/etc; echo first > \$FSMNT/etc/order
runPrePkgCommand=echo second >> /etc/order
runScript=/run/script
runExtCommand=echo last >> \$FSMNT/etc/order
KEYS
