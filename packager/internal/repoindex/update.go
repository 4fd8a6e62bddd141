package repoindex

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/rogpeppe/go-internal/lockedfile"

	"github.com/crdsplit/crdsplit/internal/atomicfile"
)

const (
	// FileName is the name of the index in a repository's folder.
	FileName = "index.yaml"
	// LockName is the file beside it that exists while a process updates the index.
	LockName = ".index.yaml.lock"
	// MaxSize is the largest index that is updated. One that is not laid out as Helm writes it is parsed as a whole,
	// which takes about a hundred times its size in memory.
	MaxSize = 32 << 20
)

// Update lists the charts in the index of dir, and reports whether that changed it. It calls publish, which must put
// the archives in place, once it knows that there is no conflict and before the index names them. Processes that
// update one index take turns.
func Update(dir string, opts Options, charts []Addition, publish func() error) (changed bool, err error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return false, err
	}
	unlock, err := lock(filepath.Join(dir, LockName))
	if err != nil {
		return false, err
	}
	defer unlock()

	path := filepath.Join(dir, FileName)
	before, err := read(path)
	if err != nil {
		return false, err
	}
	after, err := Add(before, opts, charts...)
	if err != nil {
		return false, fmt.Errorf("%s: %w", path, err)
	}
	if err := publish(); err != nil {
		return false, err
	}
	if bytes.Equal(before, after) {
		return false, nil
	}
	return true, atomicfile.Write(path, after)
}

// read returns nothing for an index that does not exist yet.
func read(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case info.Size() > MaxSize:
		return nil, fmt.Errorf("%s is over the limit of %d MiB; use `helm repo index --merge`", path, MaxSize>>20)
	}
	return os.ReadFile(path)
}

// lock waits for its turn at a lock file. Unlocking removes the file, since the folder is published as it is.
func lock(path string) (unlock func(), err error) {
	for {
		file, err := lockedfile.Edit(path)
		if err != nil {
			return nil, err
		}
		held, err := file.Stat()
		if err != nil {
			return nil, errors.Join(err, file.Close())
		}
		if current, err := os.Stat(path); err == nil && os.SameFile(held, current) {
			return func() { release(file, path) }, nil
		}
		// The process before this one removed the file that was waited for, so it locks nothing any more.
		if err := file.Close(); err != nil {
			return nil, err
		}
	}
}

// release ignores errors, because a lock file that stays behind stops nobody.
func release(file *lockedfile.File, path string) {
	removeErr := os.Remove(path)
	_ = file.Close()
	if removeErr != nil {
		// Windows removes a file only when no process has it open.
		_ = os.Remove(path)
	}
}
