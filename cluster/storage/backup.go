package storage

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"sigs.k8s.io/yaml"
)

// backupHeader starts every backup, and tells it from a file that is not ours to add to.
const backupHeader = "# Objects as they were before crdsplit cluster migrate-storage.\n"

// checkBackup fails unless a path is free, empty or an earlier backup, and its folder exists.
func checkBackup(path string) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return fmt.Errorf("the backup has no folder to go to: %w", err)
		}
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a file; choose another name for the backup", path)
	}
	start, err := io.ReadAll(io.LimitReader(file, int64(len(backupHeader))))
	if err != nil {
		return err
	}
	if len(start) > 0 && !bytes.Equal(start, []byte(backupHeader)) {
		return fmt.Errorf("%s exists and is not an earlier backup; choose another name", path)
	}
	return nil
}

// saveOriginals adds to the backup every object that would lose a field.
func (p *Plan) saveOriginals(ctx context.Context) error {
	return extendBackup(p.Backup, func(w io.Writer) error {
		var mu sync.Mutex
		save := func(found loss) error {
			document, err := yaml.JSONToYAML(found.original)
			if err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			_, err = fmt.Fprintf(w, "---\n%s", document)
			return err
		}
		for _, m := range p.CRDs {
			if len(m.Losses) == 0 {
				continue
			}
			if err := p.eachLoss(ctx, m, save); err != nil {
				return err
			}
		}
		return nil
	})
}

// extendBackup replaces a backup with what it holds and what add writes, readable by its owner
// alone. What it holds must stay, because a run that was killed may have rewritten those objects.
func extendBackup(path string, add func(io.Writer) error) error {
	draft, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	defer draft.Close()

	w := bufio.NewWriter(draft)
	if err := copyEarlier(w, path); err != nil {
		return err
	}
	if err := add(w); err != nil {
		return err
	}
	if err := errors.Join(w.Flush(), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}

// copyEarlier writes the backup that is at path, or the start of a new one.
func copyEarlier(w io.Writer, path string) error {
	earlier, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		_, err = io.WriteString(w, backupHeader)
		return err
	}
	if err != nil {
		return err
	}
	defer earlier.Close()
	size, err := io.Copy(w, earlier)
	if err == nil && size == 0 {
		_, err = io.WriteString(w, backupHeader)
	}
	return err
}
