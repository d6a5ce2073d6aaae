#!/bin/busybox sh
# The guest's first process. Its root is the host's, read-only, under a layer of memory that takes writes.
set -e
/bin/busybox --install -s /bin
for module in /modules/*.ko; do
    insmod "$module"
done

mkdir /host /memory /guest
mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000,cache=loose,ro host /host
mount -t tmpfs memory /memory
mkdir /memory/upper /memory/work
mount -t overlay -o lowerdir=/host,upperdir=/memory/upper,workdir=/memory/work overlay /guest
mount -t proc proc /guest/proc
mount -t sysfs sysfs /guest/sys
# The host may keep a clone or a cache in /dev/shm, which the guest's /dev would hide.
mkdir -p /guest/dev/shm /shm
mount -o bind /guest/dev/shm /shm
mount -t devtmpfs devtmpfs /guest/dev
ln -s /proc/self/fd /guest/dev/fd
mkdir -p /guest/dev/shm /guest/.vm/exchange
mount -o move /shm /guest/dev/shm
mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000 exchange /guest/.vm/exchange
cp /bin/busybox /job.sh /guest/.vm/
ip link set lo up

# Not chroot: a process in a chroot may not create a user namespace.
exec switch_root /guest /.vm/busybox sh /.vm/job.sh
