package publisher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/crdsplit/crdsplit/packager/internal/repoindex"
	"github.com/crdsplit/crdsplit/packager/internal/splitter"
	"github.com/crdsplit/crdsplit/packager/sign"
	"github.com/crdsplit/crdsplit/packager/source"
)

// ErrReplacesUpstream means that the parent would be written over the archive that it was made from.
var ErrReplacesUpstream = errors.New("the split chart would replace its upstream")

// Options configures [Package]. Only Chart is required.
type Options struct {
	// Chart names the upstream chart.
	Chart source.Ref
	// Folder changes a chart that is read from its folder. Default: no changes.
	Folder FolderOptions
	// Sources holds the connection settings and logins, for the push too.
	Sources source.Options
	// Verify says which signatures upstream must have. Default: none.
	Verify sign.Policy
	// Split shapes the charts and feeds the proof. Its Repository defaults to URL, or else to Push if that is a
	// registry.
	Split splitter.SplitOptions
	// Dir, if set, is the folder that gets NAME-VERSION.tgz of each chart.
	Dir string
	// Index also lists the charts in the index.yaml of Dir, which makes that folder a Helm repository.
	Index bool
	// URL is the address at which that repository is served. Default: the index names the archives relative to itself.
	URL string
	// Push, if set, is "oci://HOST/PATH" or an OCI layout folder.
	Push string
	// Force replaces a different chart under the same tag, or under the same version in the index.
	Force bool
	// Signer signs both charts. Default: no signatures.
	Signer sign.Signer
}

// Result is what [Package] did.
type Result struct {
	// Upstream is the chart that was split, after the changes of [FolderOptions].
	Upstream source.Listing
	// Pair holds the charts and what the split found.
	Pair *splitter.Pair
	// Publication says where they went.
	Publication *Publication
	// Index is set if the options asked for one.
	Index *IndexUpdate
}

// IndexUpdate describes the index.yaml that lists a pair.
type IndexUpdate struct {
	File string `json:"file"`
	// URL is the repository's address, if the options gave one.
	URL string `json:"url,omitempty"`
	// Changed is false if the index listed the pair already.
	Changed bool `json:"changed"`
}

// Package fetches a chart, verifies it, splits and proves it, and then writes,
// pushes and signs the result. If a check fails, nothing is written or pushed.
func Package(ctx context.Context, opts Options) (*Result, error) {
	if err := opts.Check(); err != nil {
		return nil, err
	}
	opts.URL = strings.TrimRight(opts.URL, "/")
	opts.Split.Repository = cmp.Or(opts.Split.Repository, opts.URL)
	pipeline, err := opts.pipeline()
	if err != nil {
		return nil, err
	}
	upstream, err := loadUpstream(ctx, pipeline, opts)
	if err != nil {
		return nil, err
	}
	pair, err := pipeline.Split(ctx, upstream, opts.Split)
	if err != nil {
		return nil, err
	}
	if opts.Folder.Version != "" && pair.Companion != nil && pair.Companion.Metadata.Version != upstream.Version {
		return nil, fmt.Errorf("%s is already split, so its companion cannot take a new version; "+
			"package the chart that it was made from", upstream.Location)
	}
	if err := spareUpstream(upstream, pair, opts.Dir); err != nil {
		return nil, err
	}
	origin, err := pipeline.Origin(upstream.Listing, opts.Split)
	if err != nil {
		return nil, err
	}

	request := PublishRequest{Pair: pair, Origin: origin, Upstream: upstream.Listing}
	result := &Result{Upstream: upstream.Listing, Pair: pair}
	publish := func() (err error) {
		result.Publication, err = pipeline.Publish(ctx, request)
		return err
	}
	if opts.Index {
		result.Index, err = updateIndex(ctx, request, opts, publish)
	} else {
		err = publish()
	}
	if err != nil {
		return nil, err
	}
	return result, nil
}

// Check finds the options that are wrong whatever the chart holds. Package calls it.
func (o Options) Check() error {
	isWeb := strings.HasPrefix(o.URL, "https://") || strings.HasPrefix(o.URL, "http://")
	switch {
	case o.Index && o.Dir == "":
		return errors.New("an index needs a folder for the archives")
	case o.URL != "" && !o.Index:
		return errors.New("a repository's URL needs an index")
	case o.URL != "" && (!isWeb || splitter.SplitOptions{Repository: o.URL}.Check() != nil):
		// The URL is not repeated, since it may hold a password.
		return errors.New("the repository's URL must be https://HOST/PATH, without a login or a query")
	case o.Folder != FolderOptions{} && !o.FromFolder():
		return ErrNotFolder
	}
	return nil
}

func (o Options) pipeline() (*Pipeline, error) {
	sources, err := source.NewClient(o.Sources)
	if err != nil {
		return nil, err
	}
	pipeline := &Pipeline{Sources: sources, Dir: o.Dir, Force: o.Force, Signer: o.Signer}
	if o.Push != "" {
		pipeline.Destination, err = sources.Registries().Destination(o.Push)
		if err != nil {
			return nil, err
		}
	}
	return pipeline, o.Signer.Check(pipeline.Destination)
}

// updateIndex lists a pair in the index, and calls publish to put the archives beside it.
func updateIndex(
	ctx context.Context, request PublishRequest, opts Options, publish func() error,
) (*IndexUpdate, error) {
	// A pair from another mirror is written with that mirror's archives, which only a draft has.
	draft, err := NewDraft(ctx, request, nil)
	if err != nil {
		return nil, err
	}
	var charts []repoindex.Addition
	// A draft has the companion first, and an index the parent.
	for _, chart := range slices.Backward(draft.charts) {
		metadata, archive := chart.content.Metadata, chart.content.Archive
		charts = append(charts, repoindex.Addition{Metadata: metadata, File: fileName(metadata), Archive: archive})
	}
	listing := repoindex.Options{URL: opts.URL, Force: opts.Force, Now: time.Now().UTC()}
	changed, err := repoindex.Update(opts.Dir, listing, charts, publish)
	if err != nil {
		return nil, err
	}
	return &IndexUpdate{File: filepath.Join(opts.Dir, repoindex.FileName), URL: opts.URL, Changed: changed}, nil
}

// spareUpstream refuses to write the parent over the archive it was made from,
// which has the same file name.
func spareUpstream(upstream *source.Download, pair *splitter.Pair, dir string) error {
	if dir == "" || upstream.Path == "" || pair.Companion == nil {
		return nil
	}
	input, inputErr := os.Stat(upstream.Path)
	output, outputErr := os.Stat(filepath.Join(dir, fileName(pair.Parent.Metadata)))
	if inputErr == nil && outputErr == nil && os.SameFile(input, output) {
		return fmt.Errorf("%w, %s", ErrReplacesUpstream, upstream.Path)
	}
	return nil
}
