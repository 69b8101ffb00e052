//go:build unix

package redistest

import "syscall"

// Pause stops the server's process: it accepts connections and answers nothing.
func (s *Server) Pause() error { return s.process.Signal(syscall.SIGSTOP) }

// Resume undoes Pause.
func (s *Server) Resume() error { return s.process.Signal(syscall.SIGCONT) }
