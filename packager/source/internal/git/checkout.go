package git

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// A small repository can unfold into any number of files, so a checkout has limits.
const (
	maxFiles = 500_000
	maxBytes = 2 << 30
)

var (
	// ErrMoved means that a tag no longer leads to the commit with which it was listed.
	ErrMoved = errors.New("the tag has moved")
	// ErrOutside means that a link leads out of a checkout, or nowhere.
	ErrOutside = errors.New("leads to nothing inside the Git repository")
)

// Checkout is the files of one commit, in a temporary folder.
type Checkout struct {
	// Dir has no links in it, and holds none of git's own files.
	Dir       string
	workspace *workspace
}

// Checkout fetches a tag's commit, without its history. The caller removes the checkout.
func (r *Remote) Checkout(ctx context.Context, tag Tag) (*Checkout, error) {
	w, err := r.newWorkspace(ctx, tag.hash())
	if err != nil {
		return nil, err
	}
	dir, err := w.checkOut(ctx, tag)
	if err != nil {
		w.remove()
		return nil, err
	}
	return &Checkout{Dir: dir, workspace: w}, nil
}

// Remove deletes the checkout.
func (c *Checkout) Remove() { c.workspace.remove() }

func (w *workspace) checkOut(ctx context.Context, tag Tag) (dir string, err error) {
	commit, err := w.fetch(ctx, tag.Name)
	if err != nil {
		return "", err
	}
	if commit != tag.Commit {
		return "", fmt.Errorf("%w from %s to %s during this run; run again", ErrMoved, tag.Commit, commit)
	}
	if err := w.checkSize(ctx, commit); err != nil {
		return "", err
	}
	dir = filepath.Join(w.dir, "files")
	if err := os.Mkdir(dir, 0o700); err != nil {
		return "", err
	}
	if err := w.run(ctx, io.Discard, "--work-tree="+dir, "read-tree", "--reset", "-u", commit); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

func (w *workspace) fetch(ctx context.Context, tag string) (commit string, err error) {
	err = w.run(ctx, io.Discard, "fetch", "--quiet", "--no-tags", "--depth=1", "--", w.remote.url, tagPrefix+tag)
	if err != nil && strings.Contains(err.Error(), "does not support shallow") {
		// A repository on a plain web server gives all of its history or nothing.
		err = w.run(ctx, io.Discard, "fetch", "--quiet", "--no-tags", "--", w.remote.url, tagPrefix+tag)
	}
	if err != nil {
		return "", err
	}
	commit, err = w.output(ctx, "rev-parse", "--verify", "FETCH_HEAD^{commit}")
	return strings.TrimSpace(commit), err
}

// checkSize reads the list of a commit's files only as far as the limits.
func (w *workspace) checkSize(ctx context.Context, commit string) error {
	list, listWriter := io.Pipe()
	defer list.Close()
	go func() { listWriter.CloseWithError(w.run(ctx, listWriter, "ls-tree", "-r", "-t", "--long", commit)) }()

	var files, bytes int64
	lines := bufio.NewScanner(list)
	for lines.Scan() {
		// A line is MODE TYPE OBJECT SIZE NAME, where the size of a folder is "-".
		const sizeField = 3
		if fields := strings.Fields(lines.Text()); len(fields) > sizeField {
			size, _ := strconv.ParseInt(fields[sizeField], 10, 64)
			bytes += size
		}
		files++
		if files > maxFiles || bytes > maxBytes {
			return fmt.Errorf("the commit is over the limit of %d files or %d GiB", maxFiles, maxBytes>>30)
		}
	}
	return lines.Err()
}

// Confine refuses a folder from which a link leads out of the checkout, even by
// way of other links. It refuses one with a submodule too, whose files would be missing.
func (c *Checkout) Confine(dir string) error { return c.confine(dir, map[string]bool{}) }

func (c *Checkout) confine(path string, seen map[string]bool) error {
	target, err := filepath.EvalSymlinks(path)
	if err != nil || !filepath.IsLocal(c.nameOf(target)) {
		return fmt.Errorf("%s %w", c.nameOf(path), ErrOutside)
	}
	if seen[target] {
		return nil
	}
	seen[target] = true
	if info, err := os.Stat(target); err != nil || !info.IsDir() {
		return err
	}
	entries, err := os.ReadDir(target)
	if err != nil {
		return err
	}
	// Git keeps no empty folders, but leaves one for each submodule.
	if len(entries) == 0 {
		return fmt.Errorf("%s is a submodule, which is not fetched; declare it as a dependency", c.nameOf(target))
	}
	for _, entry := range entries {
		if entry.Type()&(fs.ModeDir|fs.ModeSymlink) == 0 {
			continue
		}
		if err := c.confine(filepath.Join(target, entry.Name()), seen); err != nil {
			return err
		}
	}
	return nil
}

// nameOf returns a path relative to the top of the checkout, or "" if there is no such path.
func (c *Checkout) nameOf(path string) string {
	name, _ := filepath.Rel(c.Dir, path)
	return filepath.ToSlash(name)
}

// Relative returns err with the paths in its message as they are in the repository.
func (c *Checkout) Relative(err error) error { return &relativeError{err: err, dir: c.Dir} }

type relativeError struct {
	err error
	dir string
}

func (e *relativeError) Error() string {
	return strings.NewReplacer(e.dir+string(filepath.Separator), "", e.dir, ".").Replace(e.err.Error())
}

func (e *relativeError) Unwrap() error { return e.err }
