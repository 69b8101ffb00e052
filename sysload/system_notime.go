//go:build !unix && !windows

package sysload

func processTime() counter { return counter{} }
