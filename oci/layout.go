package oci

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/rogpeppe/go-internal/lockedfile"

	"github.com/crdsplit/crdsplit/internal/atomicfile"
	"github.com/crdsplit/crdsplit/internal/transport"
)

// layout is an OCI layout folder. Its index.json names each manifest
// REPOSITORY:TAG, or REPOSITORY@DIGEST for an image without a tag. Only an
// image's repository has a slash in it.
//
// Unlike oras-go's store, it replaces the index atomically and under a file
// lock, so that neither a kill nor a second process loses an entry.
type layout struct {
	dir string

	mu sync.Mutex
	// index is what index.json held when it looked like indexFile.
	index     *layoutIndex
	indexFile fs.FileInfo
}

// layoutIndex is never changed once it is shared.
type layoutIndex struct {
	ocispec.Index
	named map[string]ocispec.Descriptor
}

// OpenLayout opens an OCI layout folder, which the first push makes.
func OpenLayout(dir string) (*Store, error) {
	if dir == "" {
		return nil, errors.New("no destination; give oci://HOST/PATH or a folder")
	}
	if err := transport.CheckAddress(dir); err != nil {
		return nil, err
	}
	if strings.Contains(dir, "://") {
		return nil, fmt.Errorf("%s is an address, and an OCI layout is a folder", transport.Scrub(dir))
	}
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return nil, fmt.Errorf("%s is a file, and an OCI layout is a folder", dir)
	}
	l := &layout{dir: filepath.Clean(dir)}
	if _, err := l.currentIndex(); err != nil {
		return nil, err
	}
	return newStore(l.dir, l), nil
}

func (l *layout) repository(name string) repository { return &layoutRepository{layout: l, name: name} }

func (l *layout) indexPath() string { return filepath.Join(l.dir, ocispec.ImageIndexFile) }

func (l *layout) blobPath(d digest.Digest) string {
	return filepath.Join(l.dir, ocispec.ImageBlobsDir, d.Algorithm().String(), d.Encoded())
}

// currentIndex reads the index again only if its file has changed.
func (l *layout) currentIndex() (*layoutIndex, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	info, err := os.Stat(l.indexPath())
	if err == nil && l.indexFile != nil && isUnchanged(l.indexFile, info) {
		return l.index, nil
	}
	index, err := l.readIndex()
	if err != nil {
		return nil, err
	}
	l.index, l.indexFile = index, info
	return index, nil
}

func isUnchanged(before, now fs.FileInfo) bool {
	return os.SameFile(before, now) && before.Size() == now.Size() && before.ModTime().Equal(now.ModTime())
}

func (l *layout) readIndex() (*layoutIndex, error) {
	index := &layoutIndex{named: map[string]ocispec.Descriptor{}}
	data, err := os.ReadFile(l.indexPath())
	if errors.Is(err, fs.ErrNotExist) {
		index.Index = newIndex(nil)
		return index, nil
	}
	if err != nil {
		return nil, err
	}
	if json.Unmarshal(data, &index.Index) != nil || index.SchemaVersion != 2 {
		return nil, fmt.Errorf("%s is not the index of an OCI layout; choose another folder", l.indexPath())
	}
	for _, entry := range index.Manifests {
		if entry.Digest.Validate() != nil {
			return nil, fmt.Errorf("%s is damaged: it lists the digest %q", l.indexPath(), entry.Digest)
		}
		if name := entryName(entry); name != "" {
			index.named[name] = entry
		}
	}
	return index, nil
}

func newIndex(manifests []ocispec.Descriptor) ocispec.Index {
	return ocispec.Index{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: ocispec.MediaTypeImageIndex,
		Manifests: manifests,
	}
}

func entryName(entry ocispec.Descriptor) string { return entry.Annotations[ocispec.AnnotationRefName] }

// setEntry has the index give a name to a manifest.
func (l *layout) setEntry(name string, entry ocispec.Descriptor) error {
	marker, err := l.lock()
	if err != nil {
		return err
	}
	defer marker.Close()

	index, err := l.readIndex()
	if err != nil {
		return err
	}
	entry.Annotations = map[string]string{ocispec.AnnotationRefName: name}
	isReplaced := func(other ocispec.Descriptor) bool { return entryName(other) == name }
	index.Manifests = append(slices.DeleteFunc(index.Manifests, isReplaced), entry)
	slices.SortStableFunc(index.Manifests, func(a, b ocispec.Descriptor) int {
		return strings.Compare(entryName(a), entryName(b))
	})
	data, err := json.Marshal(index.Index)
	if err != nil {
		return err
	}
	atomicfile.RemoveLeftovers(l.indexPath(), l.dir)
	return atomicfile.Write(l.indexPath(), data)
}

// lock opens the layout's marker file, which is also its lock. Closing the
// file frees the lock, and so does the end of the process.
func (l *layout) lock() (*lockedfile.File, error) {
	marker, err := lockedfile.Edit(filepath.Join(l.dir, ocispec.ImageLayoutFile))
	if err != nil {
		return nil, err
	}
	info, err := marker.Stat()
	if err == nil && info.Size() == 0 {
		err = json.NewEncoder(marker).Encode(ocispec.ImageLayout{Version: ocispec.ImageLayoutVersion})
	}
	if err != nil {
		return nil, errors.Join(err, marker.Close())
	}
	return marker, nil
}

// layoutEntry is a name in a layout's index, taken apart.
type layoutEntry struct {
	repository, reference string
	digest                digest.Digest
}

func (e layoutEntry) isImage() bool { return strings.Contains(e.repository, "/") }

// entries lists the charts' and images' names in order, without those of attachments.
func (l *layout) entries() ([]layoutEntry, error) {
	index, err := l.currentIndex()
	if err != nil {
		return nil, err
	}
	var entries []layoutEntry
	for _, name := range slices.Sorted(maps.Keys(index.named)) {
		repository, reference, pinned := strings.Cut(name, "@")
		if !pinned {
			repository, reference, _ = strings.Cut(name, ":")
		}
		if !attachmentTag.MatchString(reference) {
			entries = append(entries, layoutEntry{repository, reference, index.named[name].Digest})
		}
	}
	return entries, nil
}
