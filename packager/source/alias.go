package source

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"go.yaml.in/yaml/v3"
	"helm.sh/helm/v3/pkg/helmpath"
)

// alias is an entry of Helm's repositories.yaml.
type alias struct {
	Name               string `yaml:"name"`
	URL                string `yaml:"url"`
	Username           string `yaml:"username"`
	Password           string `yaml:"password"`
	CertFile           string `yaml:"certFile"`
	KeyFile            string `yaml:"keyFile"`
	CAFile             string `yaml:"caFile"`
	SkipTLSVerify      bool   `yaml:"insecure_skip_tls_verify"`
	PassCredentialsAll bool   `yaml:"pass_credentials_all"`
}

func readAliases(path string) ([]alias, error) {
	path = cmp.Or(path, os.Getenv("HELM_REPOSITORY_CONFIG"), helmpath.ConfigPath("repositories.yaml"))
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var file struct {
		Repositories []alias `yaml:"repositories"`
	}
	if yaml.Unmarshal(data, &file) != nil {
		// The parser's message could quote a password.
		return nil, fmt.Errorf("%s is not a list of Helm repositories; `helm repo list` shows what is wrong", path)
	}
	return file.Repositories, nil
}

func aliasNamed(aliases []alias, name string) (alias, bool) {
	for _, entry := range aliases {
		if entry.Name == name {
			return entry, true
		}
	}
	return alias{}, false
}

// RepositoryURL returns the URL that the user has given a name with `helm repo add`, or "".
func (o Options) RepositoryURL(name string) string {
	aliases, _ := readAliases(o.RepositoryConfig) // Resolve reports a broken file.
	entry, _ := aliasNamed(aliases, name)
	return entry.URL
}

// Host returns the host, with any port, that a Ref points at: the key for its
// login in Logins. It is empty for a chart on this machine.
func (o Options) Host(ref Ref) string {
	address := cmp.Or(ref.Repo, ref.Chart)
	if _, err := os.Stat(address); err != nil && ref.Repo == "" {
		prefix, _, _ := strings.Cut(address, "/")
		address = cmp.Or(o.RepositoryURL(prefix), address)
	}
	if u, err := parseURL(address); err == nil {
		return u.Host
	}
	return ""
}
