package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager"
)

// imageMirror copies the images of a run, each once however many charts name it.
type imageMirror struct {
	store *oci.Store
	// inLock has a record of each image that the lock file has under any chart.
	inLock map[string]lockedImage

	mu     sync.Mutex
	copies map[lockedImage]func() (ImageReport, error)
}

func (r *run) openImages() error {
	if !r.config.mirrorsImages() {
		return nil
	}
	store, err := r.openStore("images.destination", r.config.Images.Destination)
	if err != nil {
		return err
	}
	r.images = &imageMirror{
		store:  store,
		inLock: map[string]lockedImage{},
		copies: map[lockedImage]func() (ImageReport, error){},
	}
	for _, record := range r.lock.sorted() {
		for _, image := range record.Images {
			if image.Digest != "" {
				r.images.inLock[image.Reference] = image
			}
		}
	}
	return nil
}

// imagesInLock returns a job's images if the lock lists them for this archive and these options, and else nil.
func (r *run) imagesInLock(j *job) []lockedImage {
	locked := j.main().locked
	if r.images == nil || locked == nil || r.takesDrift() {
		return nil
	}
	if locked.Upstream != j.chart.Digest || locked.ImageOptions != j.recipe.imageOptions {
		return nil
	}
	return append([]lockedImage{}, locked.Images...)
}

// findImages renders a job's chart to list its images and the values that relocate them.
func (r *run) findImages(ctx context.Context, j *job) error {
	found, err := r.searchImages(ctx, j, nil)
	if err != nil {
		return err
	}
	isGuess := map[string]bool{}
	for _, image := range found.Images {
		isGuess[image.Reference] = image.Confidence == packager.ImageGuess
	}
	for _, included := range j.recipe.Images.Include {
		name, err := oci.ParseImageName(included)
		if err != nil {
			return err
		}
		isGuess[name.String()] = false
	}
	j.images = []lockedImage{}
	for _, reference := range sortedKeys(isGuess) {
		image := r.images.inLock[reference]
		image.Reference = reference
		image.Guess = isGuess[reference]
		j.images = append(j.images, image)
	}
	j.main().setRelocation(found.Relocation)
	for _, notice := range found.Notices {
		j.main().note(noticeImages, "%s", notice)
	}
	return nil
}

// setRelocation leaves out values that repeat a part of the user's own, which may be secret. A
// report ends up in logs.
func (o *output) setRelocation(relocation *packager.Relocation) {
	o.Relocation = relocation
	if relocation != nil && relocation.RepeatsGiven {
		o.Relocation = nil
	}
}

func (r *run) searchImages(ctx context.Context, j *job, alsoExclude []string) (*packager.ImageReport, error) {
	defer r.limits.takeCore(j)()
	found, err := packager.Images(ctx, j.download.Data, packager.ImageOptions{
		Values:      j.recipe.split.Values,
		KubeVersion: j.recipe.KubeVersion,
		APIVersions: j.recipe.APIVersions,
		Exclude:     slices.Concat(j.recipe.Images.Exclude, alsoExclude),
		Relocate:    r.config.imageRepository(),
		Workers:     r.Workers,
	})
	if err != nil {
		return nil, fmt.Errorf("its images cannot be listed: %w", err)
	}
	return found, nil
}

// copyImages mirrors a job's images, and leaves in j.images what the lock is to record.
func (r *run) copyImages(ctx context.Context, j *job) error {
	reports := make([]ImageReport, len(j.images))
	failures := make([]error, len(j.images))
	var copying sync.WaitGroup
	for i, image := range j.images {
		copying.Go(func() { reports[i], failures[i] = r.copyImageOnce(ctx, image) })
	}
	copying.Wait()

	o := j.main()
	var skipped []string
	for i, image := range j.images {
		_, unavailable := errors.AsType[*unavailableError](failures[i])
		switch {
		case failures[i] == nil:
			o.Images = append(o.Images, reports[i])
			j.images[i].Upstream = reports[i].Upstream
			j.images[i].Digest = reports[i].Digest
		case unavailable && image.Guess && image.Digest == "" && ctx.Err() == nil:
			o.note(noticeImages, "%s only looked like an image, and is left out: %v.", image.Reference, failures[i])
			skipped = append(skipped, image.Reference)
			failures[i] = nil
		case unavailable:
			failures[i] = fmt.Errorf("%w; to go without it, add `images: {exclude: [%q]}` to the entry of %s",
				failures[i], image.Reference, j.recipe.Name)
		}
	}
	if err := errors.Join(failures...); err != nil {
		o.Relocation = nil
		return err
	}
	if len(skipped) == 0 || o.Relocation == nil {
		return nil
	}
	// The values must not point at what the mirror lacks.
	found, err := r.searchImages(ctx, j, skipped)
	if err != nil {
		return err
	}
	o.setRelocation(found.Relocation)
	return nil
}

// unavailableError says that an image could not be read from its own registry.
type unavailableError struct{ cause error }

func (e *unavailableError) Error() string { return e.cause.Error() }
func (e *unavailableError) Unwrap() error { return e.cause }

func (r *run) copyImageOnce(ctx context.Context, image lockedImage) (ImageReport, error) {
	if r.Locked && image.Digest == "" {
		return ImageReport{}, &unavailableError{fmt.Errorf("%s has no digest for it", r.LockFile)}
	}
	image.Guess = false // It makes no difference to the copy.
	r.images.mu.Lock()
	copyOnce, started := r.images.copies[image]
	if !started {
		copyOnce = sync.OnceValues(func() (ImageReport, error) { return r.copyImage(ctx, image) })
		r.images.copies[image] = copyOnce
	}
	r.images.mu.Unlock()
	return copyOnce()
}

// copyImage mirrors one image. The record has digests only if the lock knows the image.
func (r *run) copyImage(ctx context.Context, locked lockedImage) (ImageReport, error) {
	image, upstreamDigest, err := r.resolveImage(ctx, locked)
	if err != nil {
		return ImageReport{}, err
	}
	if locked.Digest != "" && locked.Upstream != upstreamDigest && !r.takesDrift() {
		return ImageReport{}, r.imageDrift(ctx, image, locked)
	}
	if r.Locked && locked.Digest != image.Digest {
		return ImageReport{}, fmt.Errorf("%w: %s has the image %s for other platforms",
			ErrLock, r.LockFile, locked.Reference)
	}
	destination := r.images.store.ImageReference(image.Name)
	status, err := r.images.store.PushImage(ctx, image, oci.PushOptions{Force: r.Force, DryRun: r.DryRun})
	switch {
	case errors.Is(err, oci.ErrConflict) && locked.Digest == image.Digest:
		err = fmt.Errorf("%w: the image %s is not the %s that upstream has and %s records",
			packager.ErrForeign, destination, locked.Digest, r.LockFile)
	case errors.Is(err, oci.ErrConflict) && locked.Digest == "":
		err = fmt.Errorf("%w: the image %s is %s, and the mirror has another under that tag",
			ErrDrift, locked.Reference, image.Digest)
	}
	report := ImageReport{
		Reference:   locked.Reference,
		Destination: destination,
		Upstream:    upstreamDigest,
		Digest:      image.Digest,
		Status:      status,
	}
	return report, err
}

// imageDrift reports a tag that upstream has moved. It first makes sure that the mirror still has
// all of the locked image, since upstream may soon delete what no tag holds.
func (r *run) imageDrift(ctx context.Context, moved *oci.Image, locked lockedImage) error {
	drift := fmt.Errorf("%w: the image %s was %s, and is now %s",
		ErrDrift, locked.Reference, locked.Upstream, moved.Upstream)
	original, err := moved.At(ctx, locked.Upstream)
	if err != nil || original.Digest != locked.Digest {
		original, err = r.images.store.LookupImage(ctx, locked.Reference)
	}
	if err == nil && original.Digest == locked.Digest {
		_, err = r.images.store.PushImage(ctx, original, oci.PushOptions{DryRun: r.DryRun})
	}
	if err != nil {
		return fmt.Errorf("%w, and the mirror cannot keep the first: %w", drift, err)
	}
	return drift
}

// resolveImage returns upstream's image, and the digest of its tag. Where upstream has dropped an
// image that the mirror has as the lock records it, the mirror's copy stands in.
func (r *run) resolveImage(ctx context.Context, locked lockedImage) (*oci.Image, string, error) {
	image, err := r.sources.Registries().ResolveImage(ctx, locked.Reference, r.config.Images.Platforms)
	if err == nil {
		return image, image.Upstream, nil
	}
	if locked.Digest != "" && errors.Is(err, oci.ErrNotFound) {
		kept, lookupErr := r.images.store.LookupImage(ctx, locked.Reference)
		if lookupErr == nil && kept.Digest == locked.Digest {
			return kept, locked.Upstream, nil
		}
	}
	return nil, "", &unavailableError{err}
}
