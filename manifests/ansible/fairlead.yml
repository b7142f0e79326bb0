# Installs or upgrades Fairlead on a k3s-ansible or Kubespray cluster. In a checkout:
#
#   make build image
#   ansible-playbook -i INVENTORY manifests/ansible/fairlead.yml -e fairlead_pool=192.168.1.240-250
#
# docs/reference/installers.md lists the variables, and the settings that the cluster's own playbook needs.

# Ansible itself would skip a play that matches no host, and exit with 0.
- name: Check the inventory
  hosts: all:localhost
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Find the cluster's nodes
      ansible.builtin.assert:
        that: query('inventory_hostnames', pattern) | intersect(ansible_play_hosts_all) | length > 0
        fail_msg: No host matches {{ pattern }}. Name the cluster's groups with -e fairlead_hosts=GROUP:GROUP.
        quiet: true
      vars:
        pattern: &nodes >-
          {{ fairlead_hosts | default('~^(k3s_cluster|k8s_cluster|kube_control_plane|kube_node)$') }}
      run_once: true

- name: Install Fairlead
  hosts: *nodes
  become: "{{ fairlead_become | default(true) }}"
  gather_subset: ["!all", "!min", platform]
  # A node without the image would stall the rollout.
  any_errors_fatal: true
  vars:
    checkout: "{{ playbook_dir }}/../.."
    platforms: {x86_64: amd64, aarch64: arm64, armv7l: armv7}
    tarball: "fairlead-image-linux-{{ platforms[ansible_facts.architecture] }}.tar"
    k3s: "{{ k3s_folder.stat.exists }}"
    # k3s imports this folder again at each start.
    image_folder: >-
      {{ fairlead_image_folder | default('/var/lib/rancher/k3s/agent/images' if k3s else '/var/lib/fairlead') }}
    ctr: "{{ fairlead_ctr | default('k3s ctr' if k3s else 'ctr') }}"
    kubectl: >-
      {{ fairlead_kubectl | default('k3s kubectl' if k3s else 'kubectl --kubeconfig /etc/kubernetes/admin.conf') }}
    servers: "{{ ['kube_control_plane', 'master', 'server'] | select('in', groups) | map('extract', groups) | flatten }}"
    server: "{{ fairlead_server | default(servers | first | default('')) }}"
    namespace_name: "{{ fairlead_namespace | default('metallb-system') }}"
  environment:
    PATH: "{{ fairlead_path | default('/usr/local/bin:/usr/local/sbin:/usr/bin:/usr/sbin:/bin:/sbin') }}"

  tasks:
    - name: Find a server
      ansible.builtin.assert:
        that: server in groups.all
        fail_msg: The inventory shows no control-plane host. Name one with -e fairlead_server=HOST.
        quiet: true
      run_once: true

    - name: Look for k3s
      ansible.builtin.stat:
        path: /var/lib/rancher/k3s/agent
      register: k3s_folder

    - name: Read the values that fairlead migrate carried over
      ansible.builtin.command: >-
        {{ kubectl }} --namespace {{ namespace_name }} get configmap fairlead-migrated-values --ignore-not-found
        --output 'jsonpath={.data.values\.yaml}'
      delegate_to: "{{ server }}"
      run_once: true
      changed_when: false
      register: migrated

    - name: Check the configuration and render the manifest
      ansible.builtin.command:
        argv: >-
          {{ [fairlead_cli | default(checkout ~ '/bin/fairlead'), 'manifests', '--namespace', namespace_name]
          + ['--values', '-']
          + (['--values', fairlead_values] if fairlead_values | default('') else [])
          + (['--pool', fairlead_pool] if fairlead_pool | default('') else [])
          + (['--control-plane', fairlead_control_plane] if fairlead_control_plane | default('') else [])
          + fairlead_flags | default([]) }}
        stdin: "{{ migrated.stdout }}"
        # Relative paths start where ansible-playbook was run, not beside this file.
        chdir: "{{ lookup('env', 'PWD') | default(omit, true) }}"
      delegate_to: localhost
      vars:
        ansible_become: false
      run_once: true
      changed_when: false
      register: manifest

    - name: Copy the image
      ansible.builtin.copy:
        src: "{{ fairlead_dist | default(checkout ~ '/dist') }}/{{ tarball }}"
        dest: "{{ image_folder }}/"
        mode: "0644"
      register: image

    # Always, because the kubelet may have collected an image that an earlier run imported.
    - name: Import the image
      ansible.builtin.shell: >-
        {{ ctr }} --namespace k8s.io images import - < {{ (image_folder ~ '/' ~ tarball) | quote }}
      changed_when: image.changed

    - name: Apply Fairlead and its configuration
      ansible.builtin.command:
        cmd: "{{ kubectl }} apply -f -"
        stdin: "{{ manifest.stdout }}"
      delegate_to: "{{ server }}"
      run_once: true
      register: applied
      changed_when: applied.stdout_lines | reject('search', ' unchanged$') | list | length > 0

    - name: Wait until it has rolled out
      ansible.builtin.command: >-
        {{ kubectl }} --namespace {{ namespace_name }} rollout status deployment,daemonset
        --selector 'app.kubernetes.io/name in (fairlead,fairlead-control-plane)' --timeout 10m
      delegate_to: "{{ server }}"
      run_once: true
      changed_when: false
