import pytest

from rankwatch.metrics.structured.common_names import common_names


@pytest.mark.parametrize(
    ("names", "wanted"),
    [
        ("train_loss_step,train_loss_epoch,val_loss_step,val_loss_epoch", "loss,,,test_loss"),
        ("valid_loss,test_loss,valid_acc,test_acc,train_acc", "test_loss,,test_accuracy,,"),
        ("train/loss,train/value_loss,train/entropy_loss,time/fps", "loss,,,speed"),
        ("train/value_loss,losses/policy_loss,charts/SPS", ",,speed"),
        ("train/train_loss,train/train_runtime,train/train_samples_per_second,eval/samples_per_second", ",,,"),
        ("Loss/train,Loss/test,Accuracy/train,Accuracy/test", "loss,test_loss,,test_accuracy"),
        ("train_loss,eval_loss,eval_top1,eval_top5", "loss,test_loss,test_accuracy,"),
        ("lm loss,lm loss vs samples,lm loss validation,loss-scale", "loss,,test_loss,"),
        ("global_step/sec,examples/sec,steps,tokens,samples", ",speed,,,"),
        ("TrainLoss,ValLoss,best_val_loss,accuracy", "loss,test_loss,,"),
        ("val/loss,eval/loss", ","),
        ("G_loss,D_loss", ","),
    ],
)
def test_a_common_name_goes_only_to_a_sure_one(names, wanted):
    found = common_names(names.split(","))
    assert [found[name].common if name in found else "" for name in names.split(",")] == wanted.split(",")
