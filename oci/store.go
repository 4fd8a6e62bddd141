package oci

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/registry"

	"github.com/crdsplit/crdsplit/internal/slots"
	"github.com/crdsplit/crdsplit/internal/versions"
)

// MaxBlobSize is the largest chart archive that is pulled. An image's layers have no limit.
const MaxBlobSize = 100 << 20

// absenceLifetime is how long a push trusts a miss of Lookup.
const absenceLifetime = 10 * time.Second

// Store is a place that holds charts by name and version, and images by name.
// It is safe for concurrent use. Open each destination once, since a store
// remembers where it has put which blob.
type Store struct {
	location string
	storage  storage
	// isSource is set for somebody else's store, where a chart may sit under an index.
	isSource bool

	// absent holds when Lookup last missed each NAME:TAG, to spare a push that
	// follows at once from asking again.
	absent sync.Map
	// locks has one for each tag and each blob, so that of two writers the second sees the first.
	locks *slots.Pool
	// transfers bounds the blobs that are on their way from each source.
	transfers *slots.Pool
	// holders maps the digest of an image's blob to a repository of this store that has it.
	holders sync.Map
}

func newStore(location string, storage storage) *Store {
	return &Store{location: location, storage: storage, locks: slots.New(1), transfers: slots.New(transfersPerSource)}
}

// String returns "oci://HOST/PATH", or the layout's folder.
func (s *Store) String() string { return s.location }

// IsLayout reports whether the store is a folder.
func (s *Store) IsLayout() bool {
	_, ok := s.storage.(*layout)
	return ok
}

// Client returns the client that opened a registry, and nil for a folder.
func (s *Store) Client() *Client {
	if remote, ok := s.storage.(*remoteStorage); ok {
		return remote.client
	}
	return nil
}

// Reference returns the address of a chart's version, or of a manifest's digest, as Helm takes it.
func (s *Store) Reference(name, version string) string {
	return joinReference(s.location+"/"+name, Tag(version))
}

// Lookup returns the manifest of a version, or of a manifest digest, in one
// request. The error is [ErrNotFound] only if the store says so.
func (s *Store) Lookup(ctx context.Context, name, version string) (*Manifest, error) {
	m, err := s.lookup(ctx, name, Tag(version))
	if errors.Is(err, ErrNotFound) {
		s.absent.Store(joinReference(name, Tag(version)), time.Now())
	}
	return m, err
}

func (s *Store) lookup(ctx context.Context, name, reference string) (*Manifest, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	if err := checkReference(reference); err != nil {
		return nil, err
	}
	m, err := s.chartAt(ctx, name, reference)
	switch {
	case errors.Is(err, errBadManifest):
		return nil, fmt.Errorf("%s: %w: %w", s.Reference(name, reference), ErrNotChart, errBadManifest)
	case errors.Is(err, ErrNotFound), errors.Is(err, ErrNotChart):
		return nil, fmt.Errorf("%s: %w", s.Reference(name, reference), err)
	}
	return m, err
}

func (s *Store) chartAt(ctx context.Context, name, reference string) (*Manifest, error) {
	repo := s.storage.repository(name)
	doc, err := repo.manifest(ctx, reference)
	if err != nil {
		return nil, err
	}
	m, err := chartManifest(name, doc)
	if doc.isIndex() && s.isSource {
		m, err = chartInIndex(ctx, repo, name, doc)
	}
	if err != nil {
		return nil, err
	}
	if remote, ok := repo.(*remoteRepository); ok {
		m.Address = joinReference(remote.address.String(), doc.digest.String())
	}
	return m, nil
}

// chartInIndex finds the chart that an index lists, perhaps beside images. Of
// several charts, it takes the one that has the repository's name.
func chartInIndex(ctx context.Context, repo repository, name string, index *document) (*Manifest, error) {
	const maxEntries = 64
	if len(index.children) > maxEntries {
		return nil, fmt.Errorf("%w but an index of over %d entries; name one by its digest", ErrNotChart, maxEntries)
	}
	var charts, namesakes []*Manifest
	for _, child := range index.children {
		doc, err := repo.manifest(ctx, child.Digest.String())
		if err != nil {
			return nil, err
		}
		m, err := chartManifest(name, doc)
		if err != nil {
			continue
		}
		charts = append(charts, m)
		if m.Annotations[ocispec.AnnotationTitle] == name {
			namesakes = append(namesakes, m)
		}
	}
	if len(namesakes) > 0 {
		charts = namesakes
	}
	if len(charts) == 0 {
		return nil, ErrNotChart
	}
	for _, other := range charts {
		if other.ChartDigest != charts[0].ChartDigest {
			return nil, fmt.Errorf("%w but an index of several; name one by its digest, such as @%s",
				ErrNotChart, charts[0].Digest)
		}
	}
	return charts[0], nil
}

func checkName(name string) error {
	if strings.Contains(name, "/") || (registry.Reference{Repository: name}).ValidateRepository() != nil {
		return fmt.Errorf("%q cannot name a chart in a registry, which takes lower-case letters, digits and separators",
			name)
	}
	return nil
}

func checkReference(reference string) error {
	if reference == "" || (registry.Reference{Reference: reference}).ValidateReference() != nil {
		return fmt.Errorf("%q cannot be a tag or a digest in a registry", reference)
	}
	return nil
}

// versionTag leaves out "latest", signatures, and bare numbers such as a short commit ID.
var versionTag = regexp.MustCompile(`^v?\d+\.\d`)

// Versions returns a chart's versions, newest first, each once however many
// tags spell it. An unknown chart has none.
func (s *Store) Versions(ctx context.Context, name string) ([]string, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	tags, err := s.storage.repository(name).tags(ctx)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return nil, err
	}
	var found []string
	for _, tag := range tags {
		if versionTag.MatchString(tag) {
			found = append(found, strings.ReplaceAll(tag, "_", "+"))
		}
	}
	return versions.Newest(found), nil
}

// Identify returns the name and version in a chart's config, which its
// repository and tag need not match. They are empty if the config does not say.
func (s *Store) Identify(ctx context.Context, m *Manifest) (name, version string, err error) {
	data, err := s.pullBlob(ctx, m, m.doc.Config)
	if err != nil {
		return "", "", err
	}
	var config struct{ Name, Version string }
	_ = json.Unmarshal(data, &config) // Tools other than Helm write any config, or an empty one.
	return config.Name, config.Version, nil
}

// Pull returns the chart's archive, checked against its digest.
func (s *Store) Pull(ctx context.Context, m *Manifest) ([]byte, error) {
	layer, _ := m.layer(chartMediaType, legacyChartMediaType)
	return s.pullBlob(ctx, m, layer)
}

// PullProvenance returns the chart's .prov file, or [ErrNotFound].
func (s *Store) PullProvenance(ctx context.Context, m *Manifest) ([]byte, error) {
	layer, ok := m.layer(provenanceMediaType)
	if !ok {
		return nil, fmt.Errorf("the provenance of %s: %w", s.Reference(m.Name, m.Digest), ErrNotFound)
	}
	return s.pullBlob(ctx, m, layer)
}

func (s *Store) pullBlob(ctx context.Context, m *Manifest, descriptor ocispec.Descriptor) ([]byte, error) {
	if descriptor.Size > MaxBlobSize {
		return nil, fmt.Errorf("%s is over the limit of %d MiB", s.Reference(m.Name, m.Digest), MaxBlobSize>>20)
	}
	repo := s.storage.repository(m.Name)
	data, err := readBlob(ctx, repo, m.blob(descriptor))
	if err != nil {
		return nil, explainLoss(err, repo, descriptor.Digest)
	}
	return data, nil
}
