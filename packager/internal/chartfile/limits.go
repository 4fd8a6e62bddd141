package chartfile

import (
	"errors"
	"fmt"
)

// Limits on a chart. The sizes are Helm's own.
const (
	// MaxArchiveSize is the most that a chart may hold, packed or unpacked, its packed subcharts included.
	MaxArchiveSize = 100 << 20
	// MaxFileSize is the largest file in a chart.
	MaxFileSize = 5 << 20
	// MaxFiles is the most files in a chart, those of its subcharts included.
	MaxFiles = 20000
	// MaxDepth is how deep subcharts may nest.
	MaxDepth = 10
)

var (
	// ErrInvalid marks input that is not a well-formed chart.
	ErrInvalid = errors.New("not a valid chart")
	// ErrLimit marks a chart that is past one of the limits.
	ErrLimit = errors.New("chart is too large")
)

// budget is what remains of the limits while a chart is read or written.
type budget struct{ bytes, files int64 }

func newBudget() *budget { return &budget{bytes: MaxArchiveSize, files: MaxFiles} }

// spend counts one file against the limits.
func (b *budget) spend(name string, size int64) error {
	b.bytes -= size
	b.files--
	switch {
	case size > MaxFileSize:
		return fmt.Errorf("%w: %q is over Helm's limit of %d MiB a file; divide it or leave it out",
			ErrLimit, name, MaxFileSize>>20)
	case b.bytes <= 0:
		return fmt.Errorf("%w: it unpacks to more than Helm's limit of %d MiB; divide it into several charts",
			ErrLimit, MaxArchiveSize>>20)
	case b.files < 0:
		return fmt.Errorf("%w: it has more than %d files; divide it into several charts", ErrLimit, MaxFiles)
	}
	return nil
}
