package rulefile

import (
	"os"
	"slices"
	"syscall"
)

// localFileSystems have leases that mean what openForWriting takes them to.
// NFS and SMB also refuse a lease when the server has delegated none.
var localFileSystems = []uint32{
	0xEF53,     // ext2 to ext4
	0x58465342, // XFS
	0x9123683E, // Btrfs
	0x2FC12FC1, // ZFS
	0xF2F52010, // F2FS
	0x01021994, // tmpfs
	0x794C7630, // overlay
}

// openForWriting reports whether any process is known to have f's file open for
// writing, which is when the kernel refuses a read lease with EAGAIN. It gives
// leases only to the file's owner and to root.
func openForWriting(f *os.File) bool {
	fd := f.Fd()
	var stat syscall.Statfs_t
	if syscall.Fstatfs(int(fd), &stat) != nil || !slices.Contains(localFileSystems, uint32(stat.Type)) {
		return false
	}
	fcntl := func(command, arg uintptr) syscall.Errno {
		_, _, errno := syscall.Syscall(syscall.SYS_FCNTL, fd, command, arg)
		return errno
	}
	// A writer that arrives during the lease raises a signal: make it a harmless one.
	if fcntl(syscall.F_SETSIG, uintptr(syscall.SIGURG)) != 0 {
		return false
	}
	errno := fcntl(syscall.F_SETLEASE, syscall.F_RDLCK)
	if errno == 0 {
		_ = fcntl(syscall.F_SETLEASE, syscall.F_UNLCK) // closing f would end it too
	}
	return errno == syscall.EAGAIN
}
