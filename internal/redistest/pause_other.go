//go:build !unix

package redistest

import "errors"

// Pause needs signals that this system lacks.
func (s *Server) Pause() error { return errors.ErrUnsupported }

// Resume needs signals that this system lacks.
func (s *Server) Resume() error { return errors.ErrUnsupported }
