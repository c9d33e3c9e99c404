#include "graft/bindings/python/native/weight_watch.h"

#include <ATen/ops/from_blob.h>
#include <c10/core/InferenceMode.h>
#include <c10/core/Storage.h>
#include <c10/core/impl/COW.h>
#include <libdeflate.h>

#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"

namespace graft::python {

// LibTorch removes a storage's materializer when it hands out a pointer to
// write through. There is room for one, so all who watch a storage share this.
class WeightWatch::Storage {
 public:
  static std::shared_ptr<Storage> Of(const c10::Storage& storage) {
    std::weak_ptr<Storage>& known = All()[storage.unsafeGetStorageImpl()];
    std::shared_ptr<Storage> watched = known.lock();
    if (!watched) known = watched = std::make_shared<Storage>(storage);
    return watched;
  }

  explicit Storage(c10::Storage storage) : storage_(std::move(storage)) {
    Measure();
  }
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage() {
    if (!c10::impl::cow::is_cow_data_ptr(storage_.data_ptr())) {
      impl().clear_materializer();
    }
    All().erase(&impl());
  }

  bool Is(const c10::Storage& storage) const {
    return storage_.is_alias_of(storage);
  }

  uint32_t Checksum() {
    if (!impl().has_materializer()) Measure();
    return checksum_;
  }

 private:
  using Map =
      absl::flat_hash_map<const c10::StorageImpl*, std::weak_ptr<Storage>>;

  static Map& All() {
    static absl::NoDestructor<Map> all;
    return *all;
  }

  c10::StorageImpl& impl() const { return *storage_.unsafeGetStorageImpl(); }

  void Measure() {
    // One that is there already, for copy-on-write, goes on a write too.
    if (!impl().has_materializer()) {
      impl().set_materializer([](c10::StorageImpl*) {});
    }
    checksum_ = libdeflate_crc32(0, storage_.data(), storage_.nbytes());
  }

  c10::Storage storage_;
  uint32_t checksum_ = 0;
};

WeightWatch::WeightWatch(const at::Tensor& weight)
    : storage_(Storage::Of(weight.storage())),
      data_(weight.const_data_ptr()),
      checksum_(storage_->Checksum()) {}

bool WeightWatch::IsUnchanged(const at::Tensor& weight) const {
  return storage_->Is(weight.storage()) && weight.const_data_ptr() == data_ &&
         storage_->Checksum() == checksum_;
}

at::Tensor WeightWatch::Unwatched(const at::Tensor& weight) {
  const c10::InferenceMode ordinary(false);
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast)
  return at::from_blob(
      const_cast<void*>(weight.const_data_ptr()), weight.sizes(),
      weight.strides(), [storage = weight.storage()](void*) {},
      weight.options().requires_grad(false));
}

}  // namespace graft::python
