package mirror

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/crdsplit/crdsplit/internal/atomicfile"
	"github.com/crdsplit/crdsplit/packager/internal/strictyaml"
	"github.com/crdsplit/crdsplit/packager/source"
)

// newestLockVersion is the newest format of a lock file that this release reads.
const newestLockVersion = 2

const lockHeader = "# Written by `crdsplit sync`. Commit it; `crdsplit sync --locked` publishes exactly this.\n"

// lockFile is the content of crdsplit.lock.
type lockFile struct {
	LockVersion int          `yaml:"lockVersion"`
	Charts      []lockRecord `yaml:"charts"`
}

// lockRecord is one published version.
type lockRecord struct {
	Name    string `yaml:"name"`
	Version string `yaml:"version"`
	// Repo is where a chart came from, and From the entry that a shared chart came from.
	Repo string `yaml:"repo,omitempty"`
	From string `yaml:"from,omitempty"`
	// ListedName and ListedVersion are set where the repository lists the chart under others than its own.
	ListedName    string `yaml:"listedName,omitempty"`
	ListedVersion string `yaml:"listedVersion,omitempty"`
	// Commit is set for a chart from git.
	Commit string `yaml:"commit,omitempty"`
	// Upstream and Options are as in [packager.Origin].
	Upstream string `yaml:"upstream"`
	Options  string `yaml:"options"`
	// Verified is the digest of the last policy that upstream's signatures have passed.
	Verified string `yaml:"verified,omitempty"`
	// Repository is the address that the charts name, which their digests depend on.
	Repository string `yaml:"repository,omitempty"`
	// Digest is that of the published manifest.
	Digest    string          `yaml:"digest"`
	Companion lockedCompanion `yaml:"companion,omitempty"`
	// Unconfirmed is set while nothing but a seal speaks for Digest. Such a record vouches for nothing.
	Unconfirmed bool `yaml:"unconfirmed,omitempty"`
	// Cosigned is the digest of the last cosign key that was seen to have signed the charts, and of
	// the signatures that they then had.
	Cosigned string `yaml:"cosigned,omitempty"`
	// ImageOptions is the digest of the options with which Images were found.
	ImageOptions string        `yaml:"imageOptions,omitempty"`
	Images       []lockedImage `yaml:"images,omitempty"`
}

type lockedCompanion struct {
	Name   string `yaml:"name"`
	Digest string `yaml:"digest"`
}

// lockedImage is an image of a chart. It has no digests if it has not been mirrored.
type lockedImage struct {
	Reference string `yaml:"reference"`
	// Upstream is the digest of upstream's tag, and Digest that of the mirror's. They differ where
	// platforms were left out.
	Upstream string `yaml:"upstream,omitempty"`
	Digest   string `yaml:"digest,omitempty"`
	// Guess is set for a text that only looked like an image, which need not exist.
	Guess bool `yaml:"guess,omitempty"`
}

// entryName returns the name of the entries that the record belongs to.
func (r *lockRecord) entryName() string { return cmp.Or(r.From, r.ListedName, r.Name) }

func (r *lockRecord) listedVersion() string { return cmp.Or(r.ListedVersion, r.Version) }

// listing describes the record's upstream, which cannot be fetched from it.
func (r *lockRecord) listing() source.Listing {
	return source.Listing{
		Name:    r.Name,
		Version: r.Version,
		Listed:  r.listedVersion(),
		Commit:  r.Commit,
		Digest:  r.Upstream,
	}
}

// lockVersion returns the oldest format that can hold the record. A file is written in the oldest
// that can hold it, so that a mirror which uses nothing new keeps its lock file as it is.
func (r *lockRecord) lockVersion() int {
	newer := cmp.Or(r.ListedName, r.ListedVersion, r.Commit, r.Verified, r.Cosigned, r.ImageOptions)
	if newer != "" || r.Unconfirmed {
		return 2
	}
	return 1
}

// lock is a lock file in memory.
type lock struct {
	path string
	// text is nil if there is no such file.
	text    []byte
	records map[versionKey]*lockRecord
}

// readLock returns an empty lock if there is no such file, or no path.
func readLock(path string) (*lock, error) {
	l := &lock{path: path, records: map[versionKey]*lockRecord{}}
	if path == "" {
		return l, nil
	}
	text, err := strictyaml.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return l, nil
	}
	if err != nil {
		return nil, err
	}
	var file lockFile
	lines, err := strictyaml.Decode(path, text, &file)
	if file.LockVersion > newestLockVersion {
		return nil, fmt.Errorf("%s has format %d, and this crdsplit reads up to format %d; upgrade crdsplit",
			path, file.LockVersion, newestLockVersion)
	}
	if err == nil {
		err = file.check(strictyaml.NewFaults(path, lines))
	}
	if err != nil {
		return nil, fmt.Errorf("%w\nrestore %s, or delete it and sync writes a new one", err, path)
	}
	l.text = text
	for i, record := range file.Charts {
		l.records[keyOf(record.Name, record.Version)] = &file.Charts[i]
	}
	return l, nil
}

func (file *lockFile) check(faults *strictyaml.Faults) error {
	if file.LockVersion < 1 {
		faults.Add("lockVersion", "lockVersion is missing")
	}
	seen := map[versionKey]bool{}
	for i, record := range file.Charts {
		key := keyOf(record.Name, record.Version)
		hasDigests := digestText.MatchString(record.Upstream) && digestText.MatchString(record.Digest)
		if record.Name == "" || record.Version == "" || !hasDigests {
			faults.Add(entryKey(i), "a locked chart needs a name, a version, and its upstream and published digests")
		} else if seen[key] {
			faults.Add(entryKey(i), "%s %s is locked twice", record.Name, record.Version)
		}
		seen[key] = true
	}
	return faults.Err()
}

func (l *lock) exists() bool { return l.text != nil }

// find returns nil if the lock has no such version.
func (l *lock) find(name, version string) *lockRecord { return l.records[keyOf(name, version)] }

// sorted returns the records by name, and then oldest first.
func (l *lock) sorted() []*lockRecord {
	return slices.SortedFunc(maps.Values(l.records), func(a, b *lockRecord) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), compareVersions(a.Version, b.Version))
	})
}

// write saves the lock, unless the file has that text already.
func (l *lock) write() (written bool, _ error) {
	if !l.exists() && len(l.records) == 0 {
		return false, nil
	}
	file := lockFile{LockVersion: 1}
	for _, record := range l.sorted() {
		file.LockVersion = max(file.LockVersion, record.lockVersion())
		file.Charts = append(file.Charts, *record)
	}
	text := bytes.NewBufferString(lockHeader)
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(file), encoder.Close()); err != nil {
		return false, err
	}
	if bytes.Equal(text.Bytes(), bytes.ReplaceAll(l.text, []byte("\r\n"), []byte("\n"))) {
		return false, nil
	}
	if err := atomicfile.Write(l.path, text.Bytes()); err != nil {
		return false, fmt.Errorf("the charts are published, but %s could not be written: %w", l.path, err)
	}
	return true, nil
}
