package publisher

import (
	"context"
	"slices"
	"sync"

	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager/sign"
)

// Upload is what became of the charts and images of a layout.
type Upload struct {
	Images []UploadedImage
	Charts []UploadedChart
}

// UploadedImage is what became of one image.
type UploadedImage struct {
	// Reference is the image as charts name it, and Destination its address in the registry.
	Reference   string     `json:"reference"`
	Destination string     `json:"destination"`
	Digest      string     `json:"digest"`
	Status      oci.Status `json:"status,omitempty"`
	Err         error      `json:"-"`
}

// UploadedChart is what became of one version of a chart.
type UploadedChart struct {
	// Publication has only the parent's name and version if Err is set.
	Publication *Publication
	Err         error
}

// Upload pushes what an OCI layout folder holds, with the same digests and signatures, and cosigns
// the charts if the Signer says so. Images go to imageStore, or to the destination if that is nil.
//
// One chart's failure does not stop the others. A layout does not say which chart needs which
// image, so after an image's failure no chart is tried. The error is for what stops the whole upload.
func (p *Pipeline) Upload(ctx context.Context, dir string, imageStore *oci.Store) (*Upload, error) {
	cosigner, err := p.Signer.Cosigner(ctx, p.Destination)
	if err != nil {
		return nil, err
	}
	layout, err := oci.OpenLayout(dir)
	if err != nil {
		return nil, err
	}
	if imageStore == nil {
		imageStore = p.Destination
	}
	images, err := layout.Images(ctx)
	if err != nil {
		return nil, err
	}
	upload := &Upload{Images: p.uploadImages(ctx, images, imageStore)}
	if slices.ContainsFunc(upload.Images, func(image UploadedImage) bool { return image.Err != nil }) {
		return upload, ctx.Err()
	}
	upload.Charts, err = p.uploadCharts(ctx, layout, cosigner)
	if err != nil {
		return nil, err
	}
	return upload, nil
}

func (p *Pipeline) uploadImages(ctx context.Context, images []*oci.Image, store *oci.Store) []UploadedImage {
	uploaded := make([]UploadedImage, len(images))
	var pushing sync.WaitGroup
	for i, image := range images {
		pushing.Go(func() {
			status, err := store.PushImage(ctx, image, oci.PushOptions{Force: p.Force})
			uploaded[i] = UploadedImage{
				Reference:   image.Reference,
				Destination: store.ImageReference(image.Name),
				Digest:      image.Digest,
				Status:      status,
				Err:         err,
			}
		})
	}
	pushing.Wait()
	return uploaded
}

func (p *Pipeline) uploadCharts(
	ctx context.Context, layout *oci.Store, cosigner *sign.Cosigner,
) ([]UploadedChart, error) {
	checkSeals := func(outcomes []oci.Outcome) error {
		for _, outcome := range outcomes {
			if err := checkSeal(layout, outcome.Manifest); err != nil {
				return err
			}
		}
		return nil
	}
	copies, err := oci.Copy(ctx, layout, p.Destination, oci.PushOptions{Force: p.Force, Checked: checkSeals})
	if err != nil {
		return nil, err
	}
	uploaded := make([]UploadedChart, len(copies))
	for i, copied := range copies {
		chart := UploadedChart{Err: copied.Err}
		if chart.Err == nil {
			chart.Publication = newPublication(p.Destination, copied.Outcomes)
			chart.Err = Cosign(ctx, cosigner, chart.Publication)
		}
		if chart.Err != nil {
			chart.Publication = &Publication{Parent: Placement{Name: copied.Name, Version: copied.Version}}
		}
		uploaded[i] = chart
	}
	return uploaded, ctx.Err()
}
