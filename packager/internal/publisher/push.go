package publisher

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"helm.sh/helm/v3/pkg/chart"

	"github.com/crdsplit/crdsplit/internal/atomicfile"
	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager/internal/splitter"
)

// PublishRequest is a proved pair, ready to publish.
type PublishRequest struct {
	Pair   *splitter.Pair
	Origin Origin
	// Check, if set, sees the digests that the push would leave, before anything
	// is written. Its error ends the push.
	Check func(*Publication) error
}

// Publish writes a release to Dir, pushes it and signs it, as far as the
// pipeline asks. It checks every tag first, so a conflict writes nothing, and
// the companion goes ahead of the parent, so that no parent is ever without it.
func (p *Pipeline) Publish(ctx context.Context, release PublishRequest) (*Publication, error) {
	if err := p.Signer.Check(p.Destination); err != nil {
		return nil, err
	}
	charts, err := p.charts(release)
	if err != nil {
		return nil, err
	}
	var files []Placement
	write := func() (err error) {
		files, err = p.write(charts)
		return err
	}
	if p.Destination == nil {
		if err := write(); err != nil {
			return nil, err
		}
		publication := &Publication{Parent: files[len(files)-1], Origin: release.Origin, CRDs: parseCRDs(charts[len(charts)-1].Annotations[annotationCRDs])}
		if len(files) > 1 {
			publication.Companion = &files[0]
		}
		return publication, nil
	}

	outcomes, err := p.push(ctx, charts, func(outcomes []oci.Outcome) error {
		if release.Check != nil {
			if err := release.Check(p.publication(outcomes)); err != nil {
				return err
			}
		}
		return write()
	})
	if conflict, ok := errors.AsType[*oci.ConflictError](err); ok {
		return nil, fmt.Errorf("%w: %s", err, explainConflict(conflict, release))
	} else if err != nil {
		return nil, err
	}
	publication := p.publication(outcomes)
	for i, artifact := range publication.Placements() {
		artifact.File = files[i].File
	}
	if err := p.Cosign(ctx, publication); err != nil {
		return nil, err
	}
	return publication, nil
}

// charts returns the companion, if there is one, and then the parent.
func (p *Pipeline) charts(release PublishRequest) ([]oci.ChartContent, error) {
	archives := []splitter.Archive{release.Pair.Parent}
	if release.Pair.Companion != nil {
		archives = []splitter.Archive{*release.Pair.Companion, release.Pair.Parent}
	}
	charts := make([]oci.ChartContent, len(archives))
	for i, archive := range archives {
		charts[i] = oci.ChartContent{
			Metadata:    archive.Metadata,
			Archive:     archive.Data,
			Annotations: map[string]string{annotationUpstream: release.Origin.Upstream, annotationOptions: release.Origin.Options},
		}
		if key := p.Signer.Key; key != nil {
			provenance, err := key.Provenance(archive.Metadata, archive.Data)
			if err != nil {
				return nil, err
			}
			charts[i].Provenance, charts[i].Signer = provenance, key.Fingerprint()
		}
	}
	if len(release.Pair.CRDs) > 0 {
		charts[len(charts)-1].Annotations[annotationCRDs] = formatCRDs(release.Pair.CRDs)
	}
	return charts, nil
}

func (p *Pipeline) push(ctx context.Context, charts []oci.ChartContent, checked func([]oci.Outcome) error) ([]oci.Outcome, error) {
	artifacts := make([]*oci.Artifact, len(charts))
	for i, chart := range charts {
		var err error
		if artifacts[i], err = oci.NewArtifact(chart); err != nil {
			return nil, err
		}
	}
	return p.Destination.Push(ctx, oci.PushOptions{Force: p.Force, Checked: checked}, artifacts...)
}

func explainConflict(conflict *oci.ConflictError, release PublishRequest) string {
	const force = "--force replaces it"
	existing := originOf(conflict.Existing)
	switch isCompanion := conflict.Wanted.Name != release.Pair.Parent.Metadata.Name; {
	case isCompanion && existing.Upstream != release.Origin.Upstream && existing.Upstream == conflict.Existing.ChartDigest:
		return "it is a mirror of an upstream chart of that name; rename the companion with --crds-name (crdsName in crdsplit.yaml)"
	case isCompanion && existing.Upstream == "":
		return "crdsplit did not publish it; rename the companion with --crds-name (crdsName in crdsplit.yaml), or " + force
	case conflict.Existing.ChartDigest == release.Origin.Upstream:
		return "it is upstream's chart, not split; " + force
	case existing.Upstream == "":
		return "crdsplit did not publish it; " + force
	case existing.Upstream != release.Origin.Upstream:
		return fmt.Sprintf("it was made from upstream %s, and this is %s; find out why, then %s", existing.Upstream, release.Origin.Upstream, force)
	case existing.Options != release.Origin.Options:
		return "it was made with other options; " + force
	}
	return "another release of crdsplit made it from the same upstream and options; keep it, or " + force
}

func fileName(metadata *chart.Metadata) string {
	return metadata.Name + "-" + metadata.Version + ".tgz"
}

// write puts the charts in Dir, if that is set, and describes them.
func (p *Pipeline) write(charts []oci.ChartContent) ([]Placement, error) {
	if p.Dir != "" {
		if err := os.MkdirAll(p.Dir, 0o777); err != nil {
			return nil, fmt.Errorf("%w; choose another folder with -d", err)
		}
	}
	files := make([]Placement, len(charts))
	for i, chart := range charts {
		files[i] = Placement{Name: chart.Metadata.Name, Version: chart.Metadata.Version, Signed: chart.Provenance != nil}
		if p.Dir == "" {
			continue
		}
		name := fileName(chart.Metadata)
		if filepath.Base(name) != name {
			return nil, fmt.Errorf("%q cannot name a file", name)
		}
		files[i].File = filepath.Join(p.Dir, name)
		if err := writeChart(files[i].File, chart); err != nil {
			return nil, fmt.Errorf("writing %s: %w", name, err)
		}
	}
	return files, nil
}

func writeChart(path string, chart oci.ChartContent) error {
	if existing, err := os.ReadFile(path); err != nil || !bytes.Equal(existing, chart.Archive) {
		// The provenance of the archive that is replaced says nothing of the new one.
		if err := os.Remove(path + ".prov"); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := atomicfile.Write(path, chart.Archive); err != nil {
			return err
		}
	}
	if chart.Provenance == nil {
		return nil
	}
	return atomicfile.Write(path+".prov", chart.Provenance)
}
