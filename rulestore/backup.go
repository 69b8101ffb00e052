package rulestore

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spillway/spillway/internal/ruledoc"
)

// loadBackup returns the text at path, if it is a valid rule file.
func loadBackup(path string) (text []byte, err error) {
	f, err := os.Open(path)
	if err == nil {
		defer f.Close()
		text, err = ruledoc.ReadAll(path, f)
	}
	if err == nil {
		_, err = ruledoc.Parse(path, text)
	}
	if err != nil {
		return nil, fmt.Errorf("there is no usable backup to start from: %w", err)
	}
	return ruledoc.UTF8(text)
}

// saveBackup writes s.good. A full, read-only or stalled disk does not hold up the
// rules for longer than backupWait. The caller holds s.mu.
func (s *Source) saveBackup() {
	if s.config.Backup == "" {
		return
	}
	text, earlier, saved := s.good, s.saved, make(chan struct{})
	s.saved = saved
	go func() {
		defer close(saved)
		if earlier != nil {
			<-earlier
		}
		if err := replaceFile(s.config.Backup, text); err != nil {
			s.config.Logger.Warn("spillway: cannot save the backup of the rules", "source", s.name, "error", err)
		}
	}()
	select {
	case <-saved:
	case <-time.After(backupWait):
	}
}

// replaceFile leaves the old text or the new, even after a crash, and even if
// several processes share the path.
func replaceFile(path string, text []byte) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	temp, err := os.CreateTemp(dir, ".spillway-*.tmp")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(text)
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}
