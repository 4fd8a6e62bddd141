package mirror

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Shard is one of Count disjoint parts of a mirror. The zero value is the whole.
//
// A chart's name alone decides its shard, so its versions and the shared charts
// made from it stay together, and editing the file moves no other chart.
type Shard struct {
	// Index is from 1 to Count. 0 is another name for Count, so that systems
	// which number their workers from 0 cover every part too.
	Index, Count int
}

// ParseShard reads "I/N".
func ParseShard(text string) (Shard, error) {
	i, n, _ := strings.Cut(text, "/")
	index, indexErr := strconv.Atoi(i)
	count, countErr := strconv.Atoi(n)
	if indexErr != nil || countErr != nil || count < 1 || index < 0 || index > count {
		return Shard{}, errors.New("a shard is I/N, such as 2/3, with I from 1 to N or from 0 to N-1")
	}
	return Shard{Index: index, Count: count}, nil
}

// String returns "I/N", or "" for the whole.
func (s Shard) String() string {
	if s.Count == 0 {
		return ""
	}
	return fmt.Sprintf("%d/%d", s.Index, s.Count)
}

func (s Shard) has(chart string) bool {
	if s.Count <= 1 {
		return true
	}
	sum := sha256.Sum256([]byte(chart))
	return binary.BigEndian.Uint64(sum[:])%uint64(s.Count) == uint64(s.Index%s.Count)
}
