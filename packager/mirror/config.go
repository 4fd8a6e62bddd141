package mirror

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/crdsplit/crdsplit/oci"
	"github.com/crdsplit/crdsplit/packager"
)

// Config is the content of crdsplit.yaml.
type Config struct {
	// Destination is "oci://HOST/PATH", or an OCI layout folder.
	Destination string `yaml:"destination"`
	// Repository is the address at which users reach the mirror, which the
	// charts name. Default: Destination, if that is a registry.
	Repository string `yaml:"repository"`
	// Breaking is the default of each entry's Breaking.
	Breaking Gate `yaml:"breaking"`
	// Credentials, by host or host:port, come before the user's stored logins.
	Credentials map[string]Credential `yaml:"credentials"`
	Charts      []Entry               `yaml:"charts"`
	Shared      []Shared              `yaml:"shared"`

	// Path is the file that the config came from. Relative paths start at its
	// folder. Default: they start at the current folder.
	Path string `yaml:"-"`
	// lines holds the line of each key, by a path such as "charts[0].name".
	lines map[string]int
}

// Entry selects versions of one upstream chart and says how to split them.
type Entry struct {
	Name string `yaml:"name"`
	// Repo is a Helm repository's URL, "oci://HOST/PATH" or a folder.
	Repo string `yaml:"repo"`
	// Versions is a version or a range. Default: the newest.
	Versions string `yaml:"versions"`
	// Limit keeps the newest N of Versions. Default: all that a range admits.
	Limit int `yaml:"limit"`
	// Digest pins the archive of one version, whatever the repository says.
	Digest string `yaml:"digest"`
	// ValuesFiles feed the proof and never enter a chart.
	ValuesFiles []string `yaml:"valuesFiles"`

	// These are as in [packager.SplitOptions].
	CRDsName          string          `yaml:"crdsName"`
	CRDValues         packager.Values `yaml:"crdValues"`
	KubeVersion       string          `yaml:"kubeVersion"`
	APIVersions       []string        `yaml:"apiVersions"`
	StripDescriptions bool            `yaml:"stripDescriptions"`

	// Breaking says what a breaking CRD change does. Default: the config's.
	Breaking Gate `yaml:"breaking"`
	// Accept names the versions to publish in spite of breaking changes.
	Accept []string `yaml:"accept"`
	// Verify says which signatures upstream must have.
	Verify Verify `yaml:"verify"`
}

// Gate says what a new version's breaking CRD changes do.
type Gate string

// The gates. The default is GateReport.
const (
	GateReport Gate = "report" // publish, and list the changes
	GateFail   Gate = "fail"   // hold the version back until it is accepted
)

// Verify names the signatures that an upstream chart must have.
type Verify struct {
	// Keyring is a file of public keys, one of which must have signed the provenance.
	Keyring string `yaml:"keyring"`
	// Cosign holds the arguments of a `cosign verify` that must succeed.
	Cosign []string `yaml:"cosign"`
}

// Shared is a standalone chart of the API groups that several charts carry.
type Shared struct {
	Name   string   `yaml:"name"`
	Groups []string `yaml:"groups"`
	// From is the chart whose copies and versions it takes.
	From string `yaml:"from"`
}

// Credential says where a host's login is. It never holds a secret.
type Credential struct {
	// Username is the user, or UsernameEnv the variable that holds it.
	Username    string `yaml:"username"`
	UsernameEnv string `yaml:"usernameEnv"`
	// PasswordEnv is the variable that holds the password or token.
	PasswordEnv string `yaml:"passwordEnv"`
}

// LoadConfig reads and checks a crdsplit.yaml file. Its error has a line for
// each fault, which starts with the file and the line.
func LoadConfig(path string) (*Config, error) {
	config := &Config{Path: path}
	var err error
	if config.lines, err = decodeFile(path, config); err != nil {
		return nil, err
	}
	if err := config.check(); err != nil {
		return nil, err
	}
	return config, nil
}

// LockPath returns where the config's lock file belongs: crdsplit.lock beside
// crdsplit.yaml, and prod.lock beside prod.yaml.
func (c *Config) LockPath() string {
	path := cmp.Or(c.Path, "crdsplit")
	if ext := filepath.Ext(path); ext != ".lock" {
		path = strings.TrimSuffix(path, ext)
	}
	return path + ".lock"
}

// locate returns an address as it is, and a path as seen from the current folder.
func (c *Config) locate(place string) string {
	if place = strings.TrimPrefix(place, "file://"); place == "" || strings.Contains(place, "://") || filepath.IsAbs(place) {
		return place
	}
	return filepath.Join(filepath.Dir(c.Path), place)
}

// repository returns the address that the published charts name, if any.
func (c *Config) repository() string {
	if address := cmp.Or(c.Repository, c.Destination); strings.HasPrefix(address, oci.Scheme) {
		return strings.TrimRight(address, "/")
	}
	return ""
}

// logins reads the credentials from the environment.
func (c *Config) logins() (map[string]oci.Login, error) {
	logins := map[string]oci.Login{}
	faults := c.faults()
	for _, host := range sortedKeys(c.Credentials) {
		read := func(key, variable string) string {
			value := strings.TrimRight(os.Getenv(variable), "\r\n")
			if value == "" && variable != "" {
				faults.add("credentials."+host+"."+key, "the environment variable %s is empty or not set", variable)
			}
			return value
		}
		credential := c.Credentials[host]
		logins[host] = oci.Login{
			Username: cmp.Or(credential.Username, read("usernameEnv", credential.UsernameEnv)),
			Password: read("passwordEnv", credential.PasswordEnv),
		}
	}
	return logins, faults.err()
}

func (c *Config) faults() *faults { return &faults{file: c.Path, lines: c.lines} }

func entryKey(i int) string { return fmt.Sprintf("charts[%d]", i) }

func (e *Entry) companion() string { return cmp.Or(e.CRDsName, e.Name+"-crds") }

// limit returns how many versions the entry takes, and 0 for all.
func (e *Entry) limit() int {
	if e.Versions == "" {
		return max(e.Limit, 1)
	}
	return e.Limit
}

// exact reports whether the entry names one version, and not a range.
func (e *Entry) exact() bool {
	_, err := semver.StrictNewVersion(strings.TrimPrefix(e.Versions, "v"))
	return err == nil || e.Digest != ""
}

// admits reports whether a version is in the entry's range.
func (e *Entry) admits(version string) bool {
	if e.Versions == "" || e.Versions == version {
		return true
	}
	constraint, rangeErr := semver.NewConstraint(e.Versions)
	parsed, versionErr := semver.NewVersion(version)
	return rangeErr == nil && versionErr == nil && constraint.Check(parsed)
}

// ParseConfig is [LoadConfig] for a file's text. The path goes into error messages and
// [Config.Path], and is not read.
func ParseConfig(path string, text []byte) (*Config, error) {
	config := &Config{Path: path}
	lines, err := decode(path, text, config)
	if err != nil {
		return nil, err
	}
	config.lines = lines
	if err := config.check(); err != nil {
		return nil, err
	}
	return config, nil
}
