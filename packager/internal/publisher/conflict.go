package publisher

import (
	"errors"
	"fmt"

	"github.com/crdsplit/crdsplit/oci"
)

// ErrNameTaken means that a chart of somebody else's has the name that the companion was to get.
var ErrNameTaken = errors.New("the companion's name is taken")

// explainConflict adds to an [*oci.ConflictError] how the chart under the tag differs from the
// draft's. It returns any other error as it is.
func explainConflict(err error, draft *Draft) error {
	conflict, ok := errors.AsType[*oci.ConflictError](err)
	if !ok {
		return err
	}
	parent := draft.parent().artifact.Manifest
	wanted := recordedOrigin(parent)
	existing := recordedOrigin(conflict.Existing)
	isCompanion := conflict.Wanted.Name != parent.Name
	switch {
	case isCompanion && existing.Upstream != wanted.Upstream && existing.Upstream == conflict.Existing.ChartDigest:
		return fmt.Errorf("%w: %w by a mirror of an upstream chart", err, ErrNameTaken)
	case isCompanion && existing.Upstream == "":
		return fmt.Errorf("%w: %w by a chart that crdsplit did not publish", err, ErrNameTaken)
	case conflict.Existing.ChartDigest == wanted.Upstream:
		return fmt.Errorf("%w: it is upstream's chart, not split", err)
	case existing.Upstream == "":
		return fmt.Errorf("%w: crdsplit did not publish it", err)
	case sealBroken(conflict.Existing):
		return fmt.Errorf("%w: its content was replaced after crdsplit published it", err)
	case existing.Upstream != wanted.Upstream:
		return fmt.Errorf("%w: it was made from upstream %s, and this is %s; find out why",
			err, existing.Upstream, wanted.Upstream)
	case existing.Options != wanted.Options:
		return fmt.Errorf("%w: it was made with other options", err)
	}
	return fmt.Errorf("%w: it says that another release of crdsplit made it from the same upstream and options", err)
}
