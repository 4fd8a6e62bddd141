package worker

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"math"
	"net"
	"reflect"
	"slices"

	"github.com/fxamacker/cbor/v2"
)

// request asks a worker to run a task. Its one payload is the task's input.
type request struct {
	Task   string
	Limits limits
}

// limits are what a worker may use for one task.
type limits struct {
	// Memory is the bytes at which it ends, and Heap the bytes below which it need not collect garbage.
	Memory, Heap int64
	Cores        int
	// Alone is set while the pool has no other worker, so that this one may keep more garbage.
	Alone bool
}

// reply is a report of progress, or with Finished the outcome of a task, whose payloads are its
// output and the bulk of that.
type reply struct {
	Done, Total int
	Finished    bool
	Failure     *failure
}

// send writes a request or a reply, and its payloads. Those can be many megabytes, so they are not encoded again.
func send(w io.Writer, message any, payloads ...[]byte) error {
	head, err := encoding.Marshal(message)
	if err != nil {
		return err
	}
	start := binary.BigEndian.AppendUint64(nil, uint64(1+len(payloads)))
	parts := append([][]byte{head}, payloads...)
	for _, part := range parts {
		start = binary.BigEndian.AppendUint64(start, uint64(len(part)))
	}
	all := net.Buffers(append([][]byte{start}, parts...))
	_, err = all.WriteTo(w)
	return err
}

// No task's input or output has more than these. Other text on the pipe would claim far more.
const (
	maxParts     = 1 << 20
	maxPartBytes = 2<<30 - 1
)

var errNoMessage = errors.New("it is not a message")

// receive reads what send wrote, and returns the payloads.
func receive(r io.Reader, message any) ([][]byte, error) {
	var count uint64
	if err := binary.Read(r, binary.BigEndian, &count); err != nil {
		return nil, err
	}
	if count == 0 || count > maxParts {
		return nil, errNoMessage
	}
	sizes := make([]uint64, count)
	if err := binary.Read(r, binary.BigEndian, sizes); err != nil {
		return nil, err
	}
	if slices.Max(sizes) > maxPartBytes {
		return nil, errNoMessage
	}
	parts := make([][]byte, count)
	for i, size := range sizes {
		parts[i] = make([]byte, size)
		if _, err := io.ReadFull(r, parts[i]); err != nil {
			return nil, err
		}
	}
	return parts[1:], decoding.Unmarshal(parts[0], message)
}

// The messages are CBOR because Helm's values must arrive as they were. JSON would turn an integer
// into a float, and gob an empty list into null, and templates can tell both apart.
var encoding, decoding = codec()

// numberTag marks a json.Number, which would otherwise arrive as a string. Any unassigned tag will do.
const numberTag = 65000

func codec() (cbor.EncMode, cbor.DecMode) {
	tags := cbor.NewTagSet()
	tagged := cbor.TagOptions{EncTag: cbor.EncTagRequired, DecTag: cbor.DecTagRequired}
	tagErr := tags.Add(tagged, reflect.TypeFor[json.Number](), numberTag)
	encoder, encoderErr := cbor.EncOptions{}.EncModeWithTags(tags)
	decoder, decoderErr := cbor.DecOptions{
		DefaultMapType:   reflect.TypeFor[map[string]any](),
		IntDec:           cbor.IntDecConvertSignedOrFail,
		UTF8:             cbor.UTF8DecodeInvalid,
		MaxNestedLevels:  math.MaxUint16,
		MaxArrayElements: math.MaxInt32,
		MaxMapPairs:      math.MaxInt32,
	}.DecModeWithTags(tags)
	if err := errors.Join(tagErr, encoderErr, decoderErr); err != nil {
		panic(err) // The options are constants.
	}
	return encoder, decoder
}

// errorTypes holds the types that were given to KeepErrorType, by name.
var errorTypes = map[string]reflect.Type{}

// KeepErrorType lets [errors.As] find an error of type E, with its exported fields, in the error
// of a task that ran in a worker. Call it in an init function.
func KeepErrorType[E error]() {
	errorType := reflect.TypeFor[E]()
	errorTypes[errorType.String()] = errorType
}

// failure is an error on its way between processes.
type failure struct {
	// Texts has the text of the error, and then that of each error that it wraps.
	Texts []string
	// Typed has the first error of each kept type, by the name of the type.
	Typed map[string]cbor.RawMessage
}

func newFailure(err error) *failure {
	f := &failure{Typed: map[string]cbor.RawMessage{}}
	f.add(err)
	return f
}

func (f *failure) add(err error) {
	if err == nil {
		return
	}
	f.Texts = append(f.Texts, err.Error())
	name := reflect.TypeOf(err).String()
	if errorTypes[name] != nil && f.Typed[name] == nil {
		f.Typed[name], _ = encoding.Marshal(err) // An error that cannot be encoded still has its text.
	}
	f.add(errors.Unwrap(err))
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, wrapped := range joined.Unwrap() {
			f.add(wrapped)
		}
	}
}

// remoteError is the error of a task that ran in a worker.
type remoteError struct {
	texts []string
	typed []error
}

func (f *failure) asError() error {
	remote := &remoteError{texts: f.Texts}
	for name, encoded := range f.Typed {
		target := reflect.New(errorTypes[name])
		if decoding.Unmarshal(encoded, target.Interface()) == nil && !target.Elem().IsZero() {
			remote.typed = append(remote.typed, target.Elem().Interface().(error))
		}
	}
	return remote
}

func (e *remoteError) Error() string   { return e.texts[0] }
func (e *remoteError) Unwrap() []error { return e.typed }

// Is knows a sentinel by its text, which is the same in both processes since they run one program.
// That way no list of sentinels has to be kept up.
func (e *remoteError) Is(target error) bool { return slices.Contains(e.texts, target.Error()) }
