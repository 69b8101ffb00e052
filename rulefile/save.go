package rulefile

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/internal/ruledoc"
)

// Write replaces the file with text, byte for byte, if it still has the version
// ifVersion; otherwise it returns [spillway.ErrConflict]. A reader sees the old
// text or the new, even after a crash. The file keeps its mode and, where that is
// allowed, its owner; if the path is a symbolic link, its target is replaced.
//
// Write returns [spillway.ErrReadOnly] for a file that cannot be replaced, that
// nobody has permission to write, or that Kubernetes manages.
func (s *Source) Write(ctx context.Context, text []byte, ifVersion string) (spillway.Document, error) {
	if err := ruledoc.CheckSize(s.path, text); err != nil {
		return spillway.Document{}, err
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	target, err := s.writable()
	if err == nil {
		err = s.replace(ctx, target, text, ifVersion)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = fmt.Errorf("%w: %w", spillway.ErrConflict, err)
	case errors.Is(err, syscall.EBUSY):
		err = fmt.Errorf("%w: %s is mounted as a single file; mount its directory instead", spillway.ErrReadOnly, s.path)
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		err = fmt.Errorf("%w: %w", spillway.ErrReadOnly, err)
	}
	if err != nil {
		return spillway.Document{}, err
	}
	s.settled.Store(new(versionOf(text)))
	s.reported.Store(new(""))
	return s.document(text)
}

// writable returns the file that the path leads to, or why it cannot be saved.
func (s *Source) writable() (target string, err error) {
	if target, err = filepath.EvalSymlinks(s.path); err != nil {
		return "", err
	}
	info, err := os.Stat(target)
	if err != nil {
		return "", err
	}
	dir := filepath.Dir(target)
	if info.Mode().Perm()&0o222 == 0 { // meant so, even if root could ignore it
		return "", fmt.Errorf("%w: %s has no write permission", spillway.ErrReadOnly, s.path)
	}
	for part := range strings.SplitSeq(dir, string(filepath.Separator)) {
		// The kubelet keeps a volume's files in a directory such as ..2026_01_31_...,
		// and would undo an edit at its next sync.
		if strings.HasPrefix(part, "..20") {
			return "", fmt.Errorf("%w: %s is managed by Kubernetes; edit its ConfigMap", spillway.ErrReadOnly, s.path)
		}
	}
	return target, errors.Join(mayWrite(target), mayWrite(dir))
}

func (s *Source) replace(ctx context.Context, target string, text []byte, ifVersion string) error {
	dir, err := os.Open(filepath.Dir(target))
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := lock(ctx, dir); err != nil {
		return err
	}
	info, err := os.Stat(target)
	if err != nil {
		return err
	}
	temp, err := os.CreateTemp(dir.Name(), ".spillway-*.tmp")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(text)
	keepOwner(temp, info)
	if err := errors.Join(err, temp.Chmod(info.Mode().Perm()), temp.Sync(), temp.Close()); err != nil {
		return err
	}
	// Editors take no lock, so the version is compared as late as it can be.
	switch seen := s.look(); {
	case seen.err != nil:
		return seen.err
	case seen.version != ifVersion:
		return spillway.ErrConflict
	}
	if err := os.Rename(temp.Name(), target); err != nil {
		return err
	}
	_ = dir.Sync() // not every system can; the file is in place either way
	return nil
}
