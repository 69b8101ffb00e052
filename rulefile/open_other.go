//go:build !linux

package rulefile

import "os"

// openForWriting would report whether f's file has a writer, if the system told.
func openForWriting(*os.File) bool { return false }
