package sysload

import (
	"io/fs"
	"syscall"
	"unsafe"
)

// Windows loads kernel32.dll from the system directory only, and not before
// the first call.
var (
	kernel32             = syscall.NewLazyDLL("kernel32.dll")
	globalMemoryStatusEx = kernel32.NewProc("GlobalMemoryStatusEx")
	getProcessMemoryInfo = kernel32.NewProc("K32GetProcessMemoryInfo")
)

// memoryStatus is MEMORYSTATUSEX.
type memoryStatus struct {
	length, _     uint32
	totalPhysical uint64
	_             [6]uint64
}

// memoryCounters is PROCESS_MEMORY_COUNTERS.
type memoryCounters struct {
	length, _     uint32
	_, workingSet uintptr
	_             [6]uintptr
}

func systemRoot() fs.FS { return nil }

func processTime() counter {
	var created, exited, kernel, user syscall.Filetime
	self, err := syscall.GetCurrentProcess()
	if err != nil || syscall.GetProcessTimes(self, &created, &exited, &kernel, &user) != nil {
		return counter{}
	}
	return counter{from: "GetProcessTimes (this process)", count: seconds(kernel) + seconds(user)}
}

// seconds reads a Filetime that holds a span, in units of 100 ns.
func seconds(t syscall.Filetime) float64 {
	return float64(uint64(t.HighDateTime)<<32|uint64(t.LowDateTime)) / 1e7
}

func askHost(s *Stats) {
	if globalMemoryStatusEx.Find() != nil || getProcessMemoryInfo.Find() != nil {
		return
	}
	status := memoryStatus{length: uint32(unsafe.Sizeof(memoryStatus{}))}
	if ok, _, _ := globalMemoryStatusEx.Call(uintptr(unsafe.Pointer(&status))); ok != 0 {
		s.MemoryLimit, s.Sources.MemoryLimit = status.totalPhysical, "GlobalMemoryStatusEx"
	}
	self, err := syscall.GetCurrentProcess()
	if err != nil {
		return
	}
	counters := memoryCounters{length: uint32(unsafe.Sizeof(memoryCounters{}))}
	if ok, _, _ := getProcessMemoryInfo.Call(uintptr(self), uintptr(unsafe.Pointer(&counters)), uintptr(counters.length)); ok != 0 {
		const from Source = "GetProcessMemoryInfo (this process)"
		s.MemoryUsed, s.Sources.MemoryUsed = uint64(counters.workingSet), from
		s.WorkingSet, s.Sources.WorkingSet = uint64(counters.workingSet), from
	}
}
