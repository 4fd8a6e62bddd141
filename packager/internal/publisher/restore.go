package publisher

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager/sign"
)

// Repair is what must be written to make a stored version whole again, with the same digests.
type Repair struct {
	stored *StoredVersion
	steps  []repairStep
}

// repairStep is the repair of one chart.
type repairStep struct {
	chart *storedChart
	blobs [][]byte
}

// PlanRepair finds each part that a version has lost in a rebuild of it, or in what is left of the
// version itself. The rebuild may be nil if only tags are lost. The error is an [ErrDamaged] if a
// part is in neither.
func (s *StoredVersion) PlanRepair(ctx context.Context, rebuild *Draft, key *sign.Key) (*Repair, error) {
	repair, err := s.repairFrom(rebuild)
	if err == nil {
		return repair, nil
	}
	// A config or a provenance can be made again from its archive, even in an older chart format.
	remains, redraftErr := s.Redraft(ctx, key)
	if redraftErr != nil {
		return nil, redraftErr
	}
	return s.repairFrom(remains)
}

func (s *StoredVersion) repairFrom(draft *Draft) (*Repair, error) {
	repair := &Repair{stored: s}
	for _, chart := range s.charts {
		step := repairStep{chart: chart}
		spare := draft.chartNamed(chart.Name)
		spareBlobs := spare.blobs()
		if chart.manifestLost {
			if spare == nil || spare.artifact.Digest != chart.Digest {
				return nil, s.damaged(chart, "its manifest")
			}
			step.chart = &storedChart{Manifest: spare.artifact.Manifest, lostTags: oci.Tags(chart.Version)}
			step.blobs = spareBlobs
		}
		for _, lost := range chart.lostBlobs {
			i := slices.IndexFunc(spareBlobs, func(blob []byte) bool { return digest.FromBytes(blob).String() == lost })
			if i < 0 {
				return nil, s.damaged(chart, "the blob "+lost)
			}
			step.blobs = append(step.blobs, spareBlobs[i])
		}
		repair.steps = append(repair.steps, step)
	}
	return repair, nil
}

// chartNamed returns nil if the draft is nil or has no such chart.
func (d *Draft) chartNamed(name string) *draftChart {
	if d == nil {
		return nil
	}
	for i, chart := range d.charts {
		if chart.artifact.Name == name {
			return &d.charts[i]
		}
	}
	return nil
}

func (c *draftChart) blobs() [][]byte {
	if c == nil {
		return nil
	}
	config, _ := json.Marshal(c.content.Metadata) // Making the artifact has shown that this works.
	blobs := [][]byte{config, c.content.Archive}
	if c.content.Provenance != nil {
		blobs = append(blobs, c.content.Provenance)
	}
	return blobs
}

// Apply writes what is lost, the companion first, and returns the version as it then is.
func (r *Repair) Apply(ctx context.Context) (*StoredVersion, error) {
	store := r.stored.store
	whole := &StoredVersion{store: store}
	for _, step := range r.steps {
		for _, blob := range step.blobs {
			if err := store.PutBlob(ctx, step.chart.Manifest, blob); err != nil {
				return nil, err
			}
		}
		for _, tag := range step.chart.lostTags {
			if err := store.Tag(ctx, step.chart.Manifest, tag); err != nil {
				return nil, err
			}
		}
		whole.charts = append(whole.charts, &storedChart{Manifest: step.chart.Manifest})
	}
	return whole, nil
}
